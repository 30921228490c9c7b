"""One Apache Kafka node on loopback, fetched by Maven."""

import json
import socket
import subprocess
import time
import uuid
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

SETTINGS = """
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{address},SASL_PLAINTEXT://{guarded},CONTROLLER://{controller}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
controller.quorum.voters=1@{controller}
log.dirs={folder}/log
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="open-sesame";
"""


def free_addresses(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]
    for each in sockets:
        each.close()
    return addresses


class Broker:
    """`address` is open to all, and `guarded` asks for a password."""

    def __init__(self, folder):
        self.address, self.guarded, controller = free_addresses(3)
        self._settings, jars = folder / "server.properties", folder / "classpath"
        self._settings.write_text(
            SETTINGS.format(address=self.address, guarded=self.guarded, controller=controller, folder=folder.as_posix())
        )
        pom = Path(__file__).parent / "kafka" / "pom.xml"
        subprocess.run(
            ["mvn", "-q", "-B", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={jars}"], check=True
        )
        self._java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jars.read_text()]
        format_log = ["kafka.tools.StorageTool", "format", "-t", "ZWJidGlkZS10ZXN0cy0wMQ", "-c", self._settings]
        subprocess.run(self._java + format_log, check=True)
        self.client = {"bootstrap.servers": self.address, "log_level": 0}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._process = subprocess.Popen([*self._java, "kafka.Kafka", self._settings], stderr=subprocess.DEVNULL)
        try:
            self.admin = AdminClient(self.client | {"reconnect.backoff.max.ms": 200})
            self.admin.list_topics(timeout=120)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def topic(self, partitions=1, **config):
        name = uuid.uuid4().hex
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        while not self.admin.list_topics(timeout=60).topics.get(name):
            time.sleep(0.02)
        return name

    def send(self, topic, rows, partition=0):
        producer = Producer(self.client | {"enable.idempotence": True, "queue.buffering.max.messages": 0})
        for row in rows:
            producer.produce(topic, json.dumps(row) if isinstance(row, dict) else row, partition=partition)
        assert producer.flush(60) == 0
