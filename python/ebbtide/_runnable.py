"""The ways to run a stream."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Unpack

from ebbtide import _core
from ebbtide._errors import optional
from ebbtide._execution import Execution
from ebbtide._job import Job
from ebbtide._result import Result
from ebbtide._types import Row, RunOptions

if TYPE_CHECKING:
    import pyarrow as pa

__tracebackhide__ = True


class Runnable:
    """The calls of a `Stream` that run it. They take the keywords `threads`, `progress` and `on_bad_row`."""

    __slots__ = ("_plan",)

    def __init__(self, plan: _core.Plan) -> None:
        self._plan = plan

    def collect(self, **options: Unpack[RunOptions]) -> Result:
        """Run to the end of input, and give all the results, with any late and rejected rows.

        Rows come in the order in which their windows fired.

        >>> et.stream(orders).window_all("10s").sum("money").collect()
        window_start         window_end           money
        2025-01-01 09:00:00  2025-01-01 09:00:10   10.0
        2025-01-01 09:00:10  2025-01-01 09:00:20   10.0
        """
        return Execution(self._plan, options, collecting=True).collect()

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

    def start(self, **options: Unpack[RunOptions]) -> Job:
        """Run on a background thread. The `Job` keeps the results, and shows how far it has come.

        >>> with et.stream(orders).window_all("10s").count().start() as job:
        ...     len(job.wait())
        2
        """
        return Job(Execution(self._plan, options))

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
