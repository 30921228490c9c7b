"""Time a window job on a real Kafka broker, in ebbtide and in Quix Streams, and compare their answers.

    python benches/kafka_window.py [--quix PYTHON] [--rows N]

PYTHON is the interpreter of an environment that has quixstreams; this file is run there too. Each engine is timed from
its first result to its last, so joining a consumer group does not count. The broker needs Java and Maven. The exit
status is 1 if an answer differs or ebbtide is under the goal.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GOAL = 5
KEYS = 100
START_MS = 1_700_000_000_000

# When each result came, and its sum.
type Results = list[tuple[float, float]]


def ebbtide(address: str, topic: str, count: int) -> Results:
    import ebbtide as et

    orders, results = et.read_kafka(address, topic).with_event_time("ts", unit="ms", delay=0), []
    for row in orders.key_by("uid").window("10s").sum("money"):
        results.append((time.perf_counter(), row["money"]))
        if len(results) == count:
            break
    return results


def quix(address: str, topic: str, count: int) -> Results:
    from quixstreams import Application
    from quixstreams.dataframe.windows import Sum

    results: Results = []

    def take(window: dict[str, float]) -> None:
        results.append((time.perf_counter(), window["money"]))
        if len(results) == count:
            app.stop()

    with tempfile.TemporaryDirectory() as state:
        app = Application(
            address, auto_offset_reset="earliest", state_dir=state, use_changelog_topics=False, loglevel=None
        )
        orders = app.dataframe(app.topic(topic, timestamp_extractor=lambda value, *_: value["ts"]))
        orders.tumbling_window(10_000).agg(money=Sum("money")).final().update(take)
        app.run()
    return results


def fill(address: str, topic: str, rows: int) -> None:
    """A message every millisecond, and then one for each key that closes its last window."""
    from confluent_kafka import Producer

    producer = Producer({"bootstrap.servers": address, "queue.buffering.max.messages": 0, "enable.idempotence": True})
    for n in range(rows + KEYS):
        uid = f"u{n % KEYS}"
        producer.produce(topic, json.dumps({"ts": START_MS + n, "uid": uid, "money": n % 997 / 4}), uid)
    producer.flush()


def rate(name: str, results: Results, rows: int) -> float:
    """The rows that came before the first result are left out, with a margin of one batch."""
    per_second = (rows - 30_000) / (results[-1][0] - results[0][0])
    print(f"{name:8}{per_second:12,.0f} messages a second", flush=True)
    return per_second


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quix", metavar="PYTHON")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--as-quix", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    rows = args.rows // 10_000 * 10_000
    count = rows // 10_000 * KEYS
    if args.as_quix:
        print(json.dumps(quix(*args.as_quix, count)))
        return 0
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from kafka_broker import Broker

    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        topic = broker.topic()
        fill(broker.address, topic, rows)
        ours = ebbtide(broker.address, topic, count)
        lead = rate("ebbtide", ours, rows)
        if not args.quix:
            return 0
        command = [args.quix, __file__, "--rows", str(rows), "--as-quix", broker.address, topic]
        theirs = json.loads(subprocess.check_output(command))
    lead /= rate("quix", theirs, rows)
    agree = sorted(total for _, total in ours) == sorted(total for _, total in theirs)
    print(f"{lead:.1f}x of {GOAL}x" if agree else "the answers differ")
    return int(not agree or lead < GOAL)


if __name__ == "__main__":
    sys.exit(main())
