"""A stream that runs in the background."""

from time import perf_counter
from typing import Self

from ebbtide._execution import Execution
from ebbtide._result import Result
from ebbtide._status import Status
from ebbtide._text import counted

__tracebackhide__ = True

_REFRESH_SECONDS = 0.25
_STOP_SECONDS = 1.0
_SLOW_STATUS_SECONDS = 0.002


class Job:
    """A stream running on a background thread, as `Stream.start` gives it. Leaving a `with` block stops it.

    In a notebook it shows its status and its results, and updates them in place. If the run fails, `result`, `wait`
    and `stop` raise its exception.

    >>> job = et.stream(orders).window_all("10s").count().start()
    >>> len(job.wait())
    2
    >>> job.status()
    5 rows in, 2 out. The input has ended.
    """

    def __init__(self, execution: Execution) -> None:
        from threading import Event, Thread

        self._execution = execution
        self._results = execution.so_far()
        self._take_status()
        self._failure: BaseException | None = None
        self._stopping, self._done = Event(), Event()
        self._thread = Thread(target=self._work, name="ebbtide job", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        """False once the input has ended, the run has failed, or the job has been stopped.

        >>> with by_minute.count().start() as job:
        ...     pass
        >>> job.running
        False
        """
        return not (self._done.is_set() or self._stopping.is_set())

    def result(self) -> Result:
        """The results so far.

        >>> with by_minute.count().start() as job:
        ...     len(job.result()) <= 1
        True
        """
        if self._failure:
            raise self._failure
        return self._results()

    def status(self) -> Status:
        """The counts so far, the watermark, and what the next window is waiting for.

        >>> with by_minute.count().start() as job:
        ...     job.status().rows_late
        0
        """
        if self._failure:
            return self._status._replace(waiting_for=f"It failed with {type(self._failure).__name__}: {self._failure}")
        if self._stopping.is_set() and not self._status.ended:
            left = counted(self._status.open_windows, "window")
            return self._status._replace(waiting_for=f"It was stopped, with {left} still open.")
        return self._status

    def wait(self, timeout: float | None = None) -> Result:
        """Wait for the input to end, and give the results. After `timeout` seconds, raise `TimeoutError` and run on.

        >>> by_minute.count().start().wait()[0]["count"]
        5
        """
        self._thread.join(timeout)
        if self._thread.is_alive():
            raise TimeoutError(f"the job is still running after {timeout} s. {self.status()}")
        return self.result()

    def stop(self) -> Result:
        """Stop reading, and give the results so far. Windows that are still open do not fire.

        >>> len(by_minute.count().start().stop()) <= 1
        True
        """
        self._stopping.set()
        # A user's generator that blocks cannot be interrupted. The thread then ends when it next yields.
        self._thread.join(_STOP_SECONDS)
        return self.result()

    def _work(self) -> None:
        try:
            for _ in self._execution.bursts(keep=True):
                stopping = self._stopping.is_set()
                self._results = self._execution.so_far()
                if stopping or self._execution.is_finished() or perf_counter() >= self._status_due:
                    self._take_status()
                if stopping:
                    break
        except BaseException as failure:
            self._failure = failure
        finally:
            del self._execution
            self._done.set()

    def _take_status(self) -> None:
        """Counting very many open windows is slow, and is then given a tenth of the time at most."""
        started = perf_counter()
        self._status = self._execution.status()
        cost = perf_counter() - started
        self._status_due = started + 10 * cost if cost > _SLOW_STATUS_SECONDS else 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.stop()

    def _headline(self) -> str:
        status = self.status()
        return f"{'Finished. ' if status.ended and not self._failure else 'Running. ' * self.running}{status}"

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self._results()!r}"

    def _repr_html_(self) -> str:
        from ebbtide._display import html_block, html_note

        return html_block(html_note(self._headline()), self._results()._repr_html_())

    def _ipython_display_(self) -> None:
        from threading import Thread

        from ebbtide._notebook import in_notebook, show

        def bundle() -> dict[str, str]:
            return {"text/plain": repr(self), "text/html": self._repr_html_()}

        def refresh() -> None:
            while not self._done.wait(_REFRESH_SECONDS):
                update(bundle())
            update(bundle())

        done = self._done.is_set()
        update = show(bundle())
        if in_notebook() and not done:
            Thread(target=refresh, name="ebbtide display", daemon=True).start()
