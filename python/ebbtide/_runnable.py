"""The ways to run a stream."""

from __future__ import annotations  # so that inspect.signature() need not look the names up

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import closing
from os.path import expanduser
from typing import TYPE_CHECKING, Any, Unpack

from ebbtide import _core
from ebbtide._checkpoint import has_checkpoint, run_with_checkpoints
from ebbtide._errors import PlanError, optional
from ebbtide._execution import Execution
from ebbtide._job import Job
from ebbtide._recipe import recipe_of
from ebbtide._result import Result
from ebbtide._status import Stats
from ebbtide._types import Engine, Path, Row, RunOptions, WriteOptions

if TYPE_CHECKING:
    import pyarrow as pa

__tracebackhide__ = True

_PRINTED_AT_ONCE = 10_000


class Runnable:
    """The calls of a `Stream` that run it. They take the keywords `threads`, `progress` and `on_bad_row`."""

    __slots__ = ("_plan", "_recipe")
    __reduce__ = recipe_of

    def __init__(self, plan: _core.Plan) -> None:
        self._plan = plan

    def collect(self, *, engine: Engine = "local", **options: Unpack[RunOptions]) -> Result:
        """Run to the end of input, and give all the results, with any late and rejected rows.

        Rows come in the order in which their windows fired. `engine="ray"` runs the job on the Ray cluster that you
        have initialised.

        >>> et.stream(orders).window_all("10s").sum("money").collect()
        window_start         window_end           money
        2025-01-01 09:00:00  2025-01-01 09:00:10   10.0
        2025-01-01 09:00:10  2025-01-01 09:00:20   10.0
        """
        if engine != "local" and _is_for_ray(engine, options):
            from ebbtide._ray.execution import on_ray

            return on_ray(self, options).collect()
        return Execution(self._plan, options, True).collect()

    def rows(self, **options: Unpack[RunOptions]) -> Iterator[Row]:
        """Give each result as a dict as soon as its window fires. `for row in stream` is short for this.

        The input is read only as fast as results are taken.

        >>> [row["money"] for row in et.stream(orders).with_event_time("time", delay=0).window_all("10s").sum("money")]
        [10.0, 10.0]
        """
        for table in Execution(self._plan, options):
            yield from table.rows()

    def batches(self, **options: Unpack[RunOptions]) -> Iterator[pa.RecordBatch]:
        """Give results as pyarrow batches as their windows fire.

        >>> sum(batch.num_rows for batch in et.stream(orders).window_all("10s").count().batches())
        2
        """
        pyarrow = optional("pyarrow", "arrow")
        for table in Execution(self._plan, options):
            yield from pyarrow.RecordBatchReader.from_stream(table)

    def print(self, **options: Unpack[WriteOptions]) -> None:
        """Print each result as its window fires, in the form that Flink prints.

        >>> et.stream(orders).window_all("10s").sum("money").print()
        +I[2025-01-01T09:00, 2025-01-01T09:00:10, 10.0]
        +I[2025-01-01T09:00:10, 2025-01-01T09:00:20, 10.0]
        """
        if has_checkpoint(options):
            run_with_checkpoints(self._plan, options, "print", send=_print)
            return
        for table in Execution(self._plan, options):
            _print(table)

    def write_csv(
        self, path: Path, *, escape_formulas: bool = True, engine: Engine = "local", **options: Unpack[WriteOptions]
    ) -> Stats:
        """Write the results as CSV with a header, compressed if `path` ends in `.gz`.

        The file appears, or replaces an older one, only when a bounded run has succeeded. A live run adds to it as
        windows fire. Text that a spreadsheet would run as a formula gets a leading apostrophe, unless
        `escape_formulas` is false.

        With `checkpoint`, `path` is a folder of uncompressed part files that hold each result exactly once, however
        often the job is stopped and run again. With `engine="ray"` it is a new folder, whose parts the workers write.

        >>> by_minute.count().write_csv("counts.csv").rows_out
        1
        """
        return self._write(path, _core.FileFormat.csv(escape_formulas), engine, options)

    def write_jsonl(self, path: Path, *, engine: Engine = "local", **options: Unpack[WriteOptions]) -> Stats:
        """Write each result as a JSON object on a line of its own. The file appears as for `write_csv`.

        >>> by_minute.count().write_jsonl("counts.jsonl").rows_out
        1
        """
        return self._write(path, _core.FileFormat.jsonl(), engine, options)

    def write_parquet(self, path: Path, *, engine: Engine = "local", **options: Unpack[WriteOptions]) -> Stats:
        """Write the results as a Parquet file, which appears only when the run has succeeded.

        On a live stream `path` is a new or empty folder, which gains at most one file a second as windows fire.

        >>> by_minute.count().write_parquet("counts.parquet").rows_out
        1
        """
        return self._write(path, _core.FileFormat.parquet(), engine, options)

    def write_kafka(
        self,
        brokers: str | list[str],
        topic: str,
        *,
        key: str | None = None,
        config: Mapping[str, Any] | None = None,
        engine: Engine = "local",
        **options: Unpack[WriteOptions],
    ) -> Stats:
        """Send each result to a Kafka topic as a JSON object, as its window fires.

        `key` names a column to use as the message's key. `config` holds settings of confluent-kafka. A result that
        cannot be delivered fails the run.

        >>> def publish(brokers):
        ...     totals = et.stream(orders).key_by("uid").window("1m").sum("money")
        ...     return totals.write_kafka(brokers, "totals", key="uid")
        """
        from ebbtide._kafka import Cluster, Publisher

        cluster = Cluster(brokers, topic, config)
        if _is_for_ray(engine, options):
            from ebbtide._ray.execution import on_ray

            return on_ray(self, options, lambda _part: Publisher(Cluster(brokers, topic, config), key)).drain()
        with closing(Publisher(cluster, key)) as publisher:
            if has_checkpoint(options):
                call = f"write_kafka({topic!r}, key={key!r})"
                return run_with_checkpoints(self._plan, options, call, send=publisher.write, flush=publisher.flush)
            return Execution(self._plan, options, unattended=True).write(lambda _live: publisher)

    def _write(self, path: Path, format: _core.FileFormat, engine: Engine, options: WriteOptions) -> Stats:
        if _is_for_ray(engine, options):
            from ebbtide._ray.execution import write_parts

            return write_parts(self, options, expanduser(path), format)
        if has_checkpoint(options):
            return run_with_checkpoints(self._plan, options, (expanduser(path), format))
        # Starting again would hand the same bad rows to a function twice.
        unseen = not callable(options.get("on_bad_row"))
        execution = Execution(self._plan, options, collecting=unseen, unattended=True)
        return execution.write(lambda live: _core.Output(expanduser(path), format, live, options.get("threads")))

    def start(self, **options: Unpack[RunOptions]) -> Job:
        """Run on a background thread. The `Job` keeps the results, and shows how far it has come.

        >>> with et.stream(orders).window_all("10s").count().start() as job:
        ...     len(job.wait())
        2
        """
        return Job(Execution(self._plan, options, watched=True))

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    async def __aiter__(self) -> AsyncIterator[Row]:
        """Give results as their windows fire. The stream runs on a thread of its own, so the event loop stays free."""
        from asyncio import wrap_future
        from concurrent.futures import ThreadPoolExecutor

        worker = ThreadPoolExecutor(1, "ebbtide")
        bursts = Execution(self._plan, {}).bursts()
        try:
            while (table := await wrap_future(worker.submit(next, bursts, None))) is not None:
                for row in table.rows():
                    yield row
        finally:
            worker.submit(bursts.close)
            worker.shutdown(wait=False)


def _is_for_ray(engine: Engine, options: Any) -> bool:
    if engine == "local":
        return False
    if engine != "ray":
        raise PlanError(f"engine must be 'local' or 'ray', got {engine!r}")
    if has_checkpoint(options):
        raise PlanError("Ray repeats a lost worker's tasks itself, so leave out checkpoint=, or else engine=")
    optional("ray", "ray")
    return True


def _print(table: _core.Table) -> None:
    for start in range(0, len(table), _PRINTED_AT_ONCE):
        print(_core.printed(table.slice(start, _PRINTED_AT_ONCE)), end="", flush=True)
