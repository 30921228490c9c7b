import json
import random
import socket
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

import ebbtide as et
from ebbtide import _kafka

pytestmark = pytest.mark.xdist_group("kafka")


def at(*seconds):
    return [{"time": second, "uid": 7} for second in seconds]


def counts(events, **options):
    return events.with_event_time("time", unit="s", delay=0, **options).key_by("uid").window("10s").count()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def fired(job, windows):
    wait_until(lambda: len(job.result()) >= windows)
    return [row["count"] for row in job.result().to_list()]


def read_all(broker, topic, **options):
    return et.read_kafka(broker.address, topic, until="latest", **options)


def test_a_partition_that_lags_makes_no_row_late(broker):
    topic = broker.topic(3)
    broker.send(topic, at(*range(1000, 1100)), partition=0)
    broker.send(topic, at(*range(100)), partition=1)
    result = counts(read_all(broker, topic)).collect()
    assert [row["count"] for row in result.to_list()] == [10] * 20
    assert repr(result.to_list()[0]["uid"]) == "7"


def test_the_watermark_is_the_lowest_of_the_partitions(broker):
    topic = broker.topic(2)
    broker.send(topic, at(1, 50), partition=0)
    with counts(et.read_kafka(broker.address, topic)).start() as job:
        wait_until(lambda: job.status().rows_in == 2)
        assert job.status().watermark is None
        broker.send(topic, at(2, 3, 10), partition=1)
        assert fired(job, 1) == [3]


def test_an_idle_partition_stops_holding_the_watermark_back(broker):
    topic = broker.topic(2)
    broker.send(topic, at(1, 2, 1000), partition=0)
    with counts(et.read_kafka(broker.address, topic), idle="200ms").start() as job:
        assert fired(job, 1) == [2]


def test_a_new_partition_is_read_from_its_start(broker):
    topic = broker.topic()
    broker.send(topic, at(1))
    with et.read_kafka(broker.address, topic).start() as job:
        wait_until(lambda: len(job.result()) == 1)
        broker.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        wait_until(lambda: len(broker.admin.list_topics(topic).topics[topic].partitions) == 2)
        broker.send(topic, at(2), partition=1)
        wait_until(lambda: len(job.result()) == 2)
        assert [row["time"] for row in job.result().to_list()] == [1, 2]


def test_tombstones_markers_and_aborted_messages_are_no_rows(broker):
    topic = broker.topic()
    producer = Producer(broker.client | {"transactional.id": topic})
    producer.init_transactions(60)
    for values, end in [(["a", None, "b"], producer.commit_transaction), (["c"], producer.abort_transaction)]:
        producer.begin_transaction()
        for value in values:
            producer.produce(topic, value)
        producer.flush(60)
        end(60)
    assert read_all(broker, topic, format="text").collect().to_list() == [{"line": "a"}, {"line": "b"}]


def test_an_empty_span_ends_at_once(broker):
    topic = broker.topic(2)
    broker.send(topic, at(1))
    assert len(counts(read_all(broker, topic, start="latest")).collect()) == 0


def test_a_bad_message_is_named_by_partition_and_offset(broker):
    topic = broker.topic(2)
    broker.send(topic, ['{\n"time": 1,\n"uid": 7\n}', None, "", "oops"], partition=1)
    with pytest.raises(et.DataError, match=rf"{topic}.*partition 1, offset 3"):
        counts(read_all(broker, topic)).collect()
    assert len(counts(read_all(broker, topic)).collect(on_bad_row="skip")) == 1


def test_csv_messages_take_their_names_from_schema(broker):
    topic = broker.topic()
    broker.send(topic, ["1,a\n", '2,"b\nc"'])
    rows = read_all(broker, topic, format="csv", schema={"n": int, "text": str}).collect().to_list()
    assert rows == [{"n": 1, "text": "a"}, {"n": 2, "text": "b\nc"}]


def test_csv_messages_take_their_names_from_an_arrow_schema_too():
    schema = pl.Schema({"n": pl.Int64})
    assert et.read_kafka("127.0.0.1:1", "orders", format="csv", schema=schema).schema.names == ["n"]


def test_config_may_repeat_a_setting_that_results_depend_on_but_not_change_it(broker):
    topic = broker.topic()
    broker.send(topic, at(1))
    assert len(read_all(broker, topic, config={"enable.auto.commit": "false"}).collect()) == 1
    with pytest.raises(et.PlanError, match=r"'auto\.offset\.reset'.*start="):
        read_all(broker, topic, config={"auto.offset.reset": "earliest"}).collect()


def test_results_are_sent_as_json_under_their_key(broker):
    topic, rows = broker.topic(), [{"uid": "ann", "money": 2.5}, {"uid": None, "money": 1.0}]
    assert et.stream(rows).write_kafka(broker.address, topic, key="uid").rows_out == 2
    consumer = Consumer(broker.client | {"group.id": topic, "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    sent = [(message.key(), json.loads(message.value())) for message in consumer.consume(2, 60)]
    consumer.close()
    assert sent == [(b"ann", rows[0]), (None, rows[1])]


def test_a_result_that_the_broker_refuses_fails_the_run(broker):
    topic = broker.topic(**{"max.message.bytes": "100"})
    with pytest.raises(OSError, match="could not be delivered"):
        et.stream([{"text": "x" * 1000}]).write_kafka(broker.address, topic)


def test_an_unknown_topic_raises(broker):
    with pytest.raises(OSError, match="there is no Kafka topic 'absent'"):
        read_all(broker, "absent").collect()
    with pytest.raises(OSError, match="there is no Kafka topic 'absent'"):
        et.stream(at(1)).write_kafka(broker.address, "absent")


def test_an_unreachable_broker_raises(monkeypatch):
    monkeypatch.setattr(_kafka, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match=r"cannot reach .*127\.0\.0\.1.*refused"):
            et.read_kafka(f"127.0.0.1:{unheard.getsockname()[1]}", "orders").collect()


def test_a_password_is_used_and_never_shown(broker, monkeypatch):
    topic = broker.topic()
    broker.send(topic, at(1))

    def read(password, **more):
        login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": "reader"}
        return et.read_kafka(broker.guarded, topic, until="latest", config=login | {"sasl.password": password} | more)

    stream = read("open-sesame")
    assert len(stream.collect()) == 1
    monkeypatch.setattr(_kafka, "CONNECT_SECONDS", 1.5)
    with pytest.raises(ConnectionError, match="uthentication") as refused:
        read("shut-sesame").collect()
    with pytest.raises(et.PlanError) as invalid:
        read("open-sesame", debug="open-sesame").collect()
    errors = [traceback.format_exception(raised.value, limit=0) for raised in (refused, invalid)]
    assert "sesame" not in f"{stream!r} {stream.explain()} {errors}"


def test_offsets_lost_to_retention_raise(broker, tmp_path):
    topic = broker.topic()
    broker.send(topic, at(1))
    job = et.read_kafka(broker.address, topic).map(lambda row: {"share": 1 / (2 - row["time"])})

    def send_more():
        wait_until(lambda: list(tmp_path.glob("out/part-*")))
        broker.send(topic, at(2, 3))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(send_more)
        with pytest.raises(ZeroDivisionError):
            job.write_jsonl(tmp_path / "out", checkpoint=tmp_path / "state", checkpoint_every="10ms")
    [deleting] = broker.admin.delete_records([TopicPartition(topic, 0, 2)]).values()
    deleting.result()
    with pytest.raises(et.CheckpointError, match="deleted before they were read"):
        job.write_jsonl(tmp_path / "out", checkpoint=tmp_path / "state")


def test_a_refused_result_is_covered_by_no_checkpoint(broker, tmp_path):
    topic, stream = broker.topic(**{"max.message.bytes": "100"}), et.stream([{"text": "x" * 1000}])
    for _ in range(2):
        with pytest.raises(OSError, match="could not be delivered"):
            stream.write_kafka(broker.address, topic, checkpoint=tmp_path)


COUNTING = """
import sys, ebbtide as et
events = et.read_kafka(*sys.argv[1:3]).with_event_time("time", unit="s", delay=0)
counts = events.key_by("uid").window("10s").count()
print(flush=True)
counts.write_jsonl(sys.argv[3] + "/out", checkpoint=sys.argv[3] + "/state", checkpoint_every="5ms")
"""


def test_a_job_killed_at_random_counts_each_message_once(broker, tmp_path):
    topic, chance, kills = broker.topic(2), random.Random(1), 24

    def written():
        return [
            json.loads(line) for part in sorted(tmp_path.glob("out/part-*")) for line in part.read_text().splitlines()
        ]

    for round in range(kills + 1):
        command = [sys.executable, "-c", COUNTING, broker.address, topic, tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
            try:
                job.stdout.readline()
                for partition in chance.sample([0, 1], 2):
                    broker.send(topic, at(*range(25 * round, 25 * round + 25)), partition)
                    time.sleep(chance.uniform(0, 0.1))
                if round == kills:
                    wait_until(lambda: len(written()) >= 62)
                assert job.poll() is None
            finally:
                job.kill()
    assert [row["count"] for row in written()] == [20] * 62


def test_a_restart_of_the_broker_is_not_silence_and_loses_nothing(broker):
    topic = broker.topic()
    broker.send(topic, at(8))
    with counts(et.read_kafka(broker.address, topic), idle="4s").start() as job:
        wait_until(lambda: job.status().rows_in == 1)
        broker.stop()
        time.sleep(4)
        fired_meanwhile = len(job.result())
        broker.start()
        broker.send(topic, at(9, 10))
        assert (fired_meanwhile, fired(job, 1)[0]) == (0, 2)
