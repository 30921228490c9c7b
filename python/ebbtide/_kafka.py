"""Kafka's client, set up so that no message is lost or skipped in silence."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic, sleep
from typing import Any

from ebbtide import _core
from ebbtide._errors import CheckpointError, DataError, PlanError, optional

__tracebackhide__ = True

CONNECT_SECONDS = 10.0
OUTAGE_SECONDS = 300.0
_BATCH = 20_000
_SILENT_BROKER_SECONDS = 1.0
_SECRET = re.compile(r"password|secret|token|jaas|\.pem|\.key|oauthbearer\.config|user.?info")

_log = logging.getLogger("ebbtide.kafka")
_log.addHandler(logging.NullHandler())


class Cluster:
    """A topic and how to reach it. Its settings may hold secrets, so only `name` is ever shown."""

    def __init__(self, brokers: str | list[str], topic: str, config: Mapping[str, Any] | None) -> None:
        self.kafka = optional("confluent_kafka", "kafka")
        self.topic = topic
        self._brokers = brokers if isinstance(brokers, str) else ",".join(brokers)
        self._config = dict(config or {})
        self.name = f"Kafka topic {topic!r} at {self._brokers}"

    def client(self, kind: Any, defaults: dict[str, Any], fixed: dict[str, Any]) -> Any:
        """The user's settings override `defaults`, and may not touch `fixed`."""
        if clash := [key for key, own in fixed.items() if str(self._config.get(key, own)).lower() != str(own).lower()]:
            hint = "; start= says where to begin" if clash[0] == "auto.offset.reset" else ""
            raise PlanError(f"config= cannot change {clash[0]!r}, which results depend on, so leave it out{hint}")
        try:
            return kind({"bootstrap.servers": self._brokers, "logger": _log} | defaults | self._config | fixed)
        except (self.kafka.KafkaException, TypeError, ValueError) as error:
            why = self.scrubbed(error)
        raise PlanError(f"config= is not accepted: {why}")

    def scrubbed(self, error: object) -> str:
        cause = error.args[0] if isinstance(error, self.kafka.KafkaException) else error
        text = cause.str() if isinstance(cause, self.kafka.KafkaError) else str(cause)
        for key, value in self._config.items():
            if _SECRET.search(key) and str(value):
                text = text.replace(str(value), "***")
        return str(text)

    def patiently[T](self, request: Callable[[float], T], last_error: Callable[[], object]) -> T:
        """Repeat a request that takes a timeout. The first timeouts are short, so that Ctrl-C is heard."""
        began = monotonic()
        while True:
            try:
                return request(0.15 if monotonic() - began < CONNECT_SECONDS / 2 else 1.0)
            except self.kafka.KafkaException as error:
                why = self.scrubbed(last_error() or error)
            if monotonic() - began > CONNECT_SECONDS:
                raise ConnectionError(f"cannot reach {self.name} ({why}); check the address and config=")
            sleep(0.02)

    def partitions(self, client: Any, last_error: Callable[[], object], *, may_appear: bool = False) -> list[int]:
        codes, began = self.kafka.KafkaError, monotonic()

        def request(timeout: float) -> Any:
            topic = client.list_topics(self.topic, timeout).topics[self.topic]
            unknown = topic.error and topic.error.code() == codes.UNKNOWN_TOPIC_OR_PART
            if unknown and (not may_appear or monotonic() - began > CONNECT_SECONDS / 5):
                raise FileNotFoundError(f"there is no {self.name}; check its name, or create it")
            if topic.error:
                raise self.kafka.KafkaException(topic.error)
            return topic

        return sorted(self.patiently(request, last_error).partitions)


class _Health:
    """What the client reports of its brokers. It is apart from the client so that the two form no cycle."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self.error: Any = None
        self.known: set[int] = set()
        self.ends: dict[int, int] = {}  # of the partitions whose broker is answering
        self.reported = self.answered = monotonic()

    def on_error(self, error: Any) -> None:
        self.ends = {}
        if self.error is None or error.name() != "_ALL_BROKERS_DOWN":
            self.error = error

    def on_statistics(self, text: str) -> None:
        report = json.loads(text)
        answering = {
            broker["nodeid"]
            for broker in report["brokers"].values()
            if broker["state"] == "UP" and 0 <= broker["rxidle"] < _SILENT_BROKER_SECONDS * 1e6
        }
        listed = report["topics"].get(self._topic, {}).get("partitions", {}).values()
        partitions = [each for each in listed if each["partition"] >= 0]
        self.known = {each["partition"] for each in partitions}
        self.ends = {each["partition"]: each["ls_offset"] for each in partitions if each["broker"] in answering}
        self.reported = monotonic()
        if len(self.ends) == len(partitions):
            self.answered = self.reported


class Subscription:
    """Every partition of a topic, read from known offsets. No consumer group is joined, and nothing is committed."""

    def __init__(self, cluster: Cluster, start: str, saved: dict[int, int] | None) -> None:
        kafka, health = cluster.kafka, _Health(cluster.topic)
        defaults = {
            "group.id": "ebbtide",
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "reconnect.backoff.max.ms": 1000,
            "topic.metadata.refresh.interval.ms": 2000,
        }
        fixed = {
            "auto.offset.reset": "error",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "statistics.interval.ms": 200,
            "stats_cb": health.on_statistics,
            "error_cb": health.on_error,
        }
        self._cluster, self._health, self._resumed = cluster, health, saved is not None
        self._consumer = cluster.client(kafka.Consumer, defaults, fixed)
        self._spans: dict[int, tuple[int, int]] = {}
        self._reached: dict[int, int] = {}
        try:
            self._add(cluster.partitions(self._consumer, self._last_error), start if saved is None else "", saved or {})
        except BaseException:
            self.close()
            raise

    def _last_error(self) -> object:
        if not self._spans:
            self._consumer.poll(0)
        return self._health.error

    def _offsets(self, partitions: list[int], which: int) -> dict[int, int]:
        kafka = self._cluster.kafka

        def request(timeout: float) -> dict[int, int]:
            asked = [kafka.TopicPartition(self._cluster.topic, partition, which) for partition in partitions]
            found = self._consumer.offsets_for_times(asked, timeout)
            if error := next((each.error for each in found if each.error), None):
                raise kafka.KafkaException(error)
            return {each.partition: each.offset for each in found}

        return self._cluster.patiently(request, self._last_error)

    def _add(self, partitions: list[int], start: str, saved: dict[int, int]) -> None:
        kafka, name = self._cluster.kafka, self._cluster.name
        lows, ends = self._offsets(partitions, kafka.OFFSET_BEGINNING), self._offsets(partitions, kafka.OFFSET_END)
        if gone := saved.keys() - set(partitions):
            raise CheckpointError(f"{name} no longer has partition {min(gone)}; use a new checkpoint folder")
        # A partition that is younger than the job is read from its very first offset.
        firsts = {"earliest": lows, "latest": ends}.get(start) or dict.fromkeys(partitions, 0) | saved
        for partition, first in firsts.items():
            if first < lows[partition]:
                raise self._lost(partition)
            self._spans[partition] = (first, ends[partition])
        self._consumer.incremental_assign([kafka.TopicPartition(self._cluster.topic, *at) for at in firsts.items()])

    def _lost(self, partition: int) -> Exception:
        what = f"{self._cluster.name} no longer has the next messages of partition {partition}"
        cause = "they were deleted before they were read, or the topic was made anew"
        if self._resumed:
            return CheckpointError(f"{what}: {cause}. To go on without them, use a new checkpoint folder")
        return DataError(f"{what}: {cause}. Raise the topic's retention, and run the job again")

    def fetch(self, patience: float) -> list[Any]:
        """The messages and events that have arrived, or else the first to come within `patience` seconds."""
        health = self._health
        if new := health.known - self._spans.keys():
            self._add(sorted(new), "", {})
        messages: list[Any] = self._consumer.consume(_BATCH, 0) or self._consumer.consume(1, patience)
        if messages:
            health.answered = monotonic()
        elif health.reported - health.answered > OUTAGE_SECONDS:
            why = self._cluster.scrubbed(health.error or "no answer")
            raise ConnectionError(f"{self._cluster.name} has been out of reach for {OUTAGE_SECONDS:g} s ({why})")
        return messages

    def on_event(self, event: Any) -> None:
        error, codes = event.error(), self._cluster.kafka.KafkaError
        if error.code() == codes._PARTITION_EOF:
            self._reached[event.partition()] = event.offset()
        elif error.code() in (codes._AUTO_OFFSET_RESET, codes.OFFSET_OUT_OF_RANGE, codes._LOG_TRUNCATION):
            raise self._lost(event.partition())
        elif error.retriable() or error.code() in (codes._TRANSPORT, codes._TIMED_OUT):
            self._health.on_error(error)
        else:
            raise ConnectionError(f"cannot read {self._cluster.name}: {self._cluster.scrubbed(error)}")

    def standings(self) -> list[tuple[int, int, int, int, bool]]:
        """For each partition: its number, first and end offsets, the offset reached, and whether it is quiet."""
        fresh = monotonic() - self._health.reported < _SILENT_BROKER_SECONDS
        ends = self._health.ends if fresh else {}
        return [
            (partition, *span, reached := self._reached.get(partition, -1), 0 <= ends.get(partition, -1) <= reached)
            for partition, span in self._spans.items()
        ]

    def close(self) -> None:
        self._consumer.close()


class Publisher:
    """Sends each result to a topic as a JSON object. It has the calls of `_core.Output`."""

    def __init__(self, cluster: Cluster, key: str | None) -> None:
        self._cluster, self._key = cluster, key
        self._errors: list[Any] = []
        self._undelivered = undelivered = list[Any]()
        defaults = {
            "enable.idempotence": True,
            "message.timeout.ms": int(OUTAGE_SECONDS * 1000),
            "reconnect.backoff.max.ms": 1000,
            # As Java's client does, so that a key goes to the same partition from both.
            "partitioner": "murmur2_random",
        }
        fixed = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _message: undelivered.append(error) if error else None,
            "error_cb": self._errors.append,
        }
        self._producer = cluster.client(cluster.kafka.Producer, defaults, fixed)
        cluster.partitions(self._producer, self._first_error, may_appear=True)

    def _first_error(self) -> object:
        self._producer.poll(0)
        return next(iter(self._errors), None)

    @contextmanager
    def _delivering(self) -> Iterator[None]:
        try:
            yield
        except self._cluster.kafka.KafkaException as error:
            self._undelivered.append(error)
        self._errors.clear()
        if self._undelivered:
            why = self._cluster.scrubbed(self._undelivered[0])
            raise ConnectionError(f"a result could not be delivered to {self._cluster.name}: {why}")

    def _wait(self, seconds: float = 0.05) -> None:
        with self._delivering():
            self._producer.poll(seconds)

    def write(self, table: _core.Table) -> None:
        with self._delivering():
            _core.produce_rows(table, self._key, self._cluster.topic, self._producer.produce, self._wait)
        self._wait(0)

    def flush(self) -> None:
        """Return once the brokers have acknowledged every result, or raise."""
        while self._producer.flush(0.05):
            self._wait(0)
        self._wait(0)

    def finish(self, _empty: _core.Table) -> None:
        self.flush()

    def abandon(self) -> None:
        """Give the results that have fired a moment to leave."""
        self._producer.flush(0.1)

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)
