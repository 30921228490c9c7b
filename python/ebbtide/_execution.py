"""One run of a plan: the loop that every way of running a stream shares."""

from collections.abc import Callable, Generator, Iterator
from time import perf_counter
from typing import Any, Protocol

from ebbtide import _core
from ebbtide._aside import Aside
from ebbtide._errors import InputWarning, PlanError
from ebbtide._result import Result
from ebbtide._status import Stats, Status, status_of
from ebbtide._text import warn
from ebbtide._types import RunOptions

__tracebackhide__ = True

_QUIET_SECONDS = 2.0
_OPTIONS = frozenset(("threads", "progress", "on_bad_row"))


class Output(Protocol):
    """Where a run's results are written. `abandon` ends it, unless `finish` has."""

    def write(self, table: _core.Table) -> None: ...
    def finish(self, empty: _core.Table, /) -> None: ...
    def abandon(self) -> None: ...


class Execution:
    """The engine works in short bursts without the GIL. Between them no thread is alive, and Ctrl-C is heard.

    `collecting` says that nobody sees results before the end. `unattended` says that the caller shows nothing of its
    own meanwhile, so a progress bar would not be in the way. `watched` says that its status may be asked for.
    `start` makes a run that goes on in other processes.
    """

    def __init__(
        self,
        plan: _core.Plan,
        options: RunOptions,
        collecting: bool = False,
        *,
        unattended: bool = False,
        watched: bool = False,
        checkpointer: _core.Checkpointer | None = None,
        start: Callable[[], Any] | None = None,
    ) -> None:
        if options and not _OPTIONS.issuperset(options):
            raise TypeError(f"unknown keyword {min(options.keys() - _OPTIONS)!r}; use {', '.join(sorted(_OPTIONS))}")
        threads = options.get("threads")
        if threads is not None and not (isinstance(threads, int) and threads > 0):
            raise PlanError(f"threads must be 1 or more, or None for all cores, got {threads!r}")
        self._started = perf_counter()
        self._plan = plan
        self._progress = options.get("progress", None)
        self._unattended = unattended or collecting
        self._aside = Aside(options.get("on_bad_row", "raise"))
        self._tables: list[_core.Table] = []
        skips, gathers = self._aside.skips_bad_rows, not watched and checkpointer is None
        self._run: _core.Run = start() if start else _core.Run(plan, threads, skips, collecting, gathers, checkpointer)

    def __iter__(self) -> Iterator[_core.Table]:
        """The results, as they fire."""
        return filter(len, self.bursts())

    def bursts(self, *, keep: bool = False) -> Generator[_core.Table]:
        """The results of each burst, with rows or without. With `keep`, `so_far` has them too."""
        self._aside.keeps = keep
        try:
            for burst in self._advance():
                self._take(burst)
                if self._run.live:
                    self._aside.warn_of_late_rows(so_far=True)
                yield burst.rows
        except GeneratorExit:
            self._aside.warn_of_late_rows()
            raise
        self._aside.warn_of_late_rows()

    def collect(self, *, warn: bool = True) -> Result:
        if self._run.live:
            for _ in self.bursts(keep=True):
                pass
            return self.so_far()()
        bursts: list[_core.Burst] = []
        for burst in self._advance():
            if burst.restarted:
                bursts.clear()
            bursts.append(burst)
        aside = self._aside
        aside.keeps = True
        for burst in bursts:
            aside.take(burst)
        if warn:
            aside.warn_of_late_rows()
        tables = [burst.rows for burst in bursts if burst.rows] or [self._run.empty_table()]
        table = tables[0] if len(tables) == 1 else _core.Table.concat(tables)
        return Result(
            table, (*self._run.counts(), perf_counter() - self._started), self._plan, aside.late, aside.rejected
        )

    def write(self, create: Callable[[bool], Output]) -> Stats:
        """Run into an output. `create` makes it, given whether the run is live."""
        output = create(self._run.live)
        try:
            for burst in self._advance():
                if burst.restarted:
                    output.abandon()
                    output = create(self._run.live)
                    self._aside.forget_late_rows()
                self._take(burst)
                output.write(burst.rows)
                if self._run.live:
                    self._aside.warn_of_late_rows(so_far=True)
            self._aside.warn_of_late_rows()
            output.finish(self._run.empty_table())
        finally:
            self._run.close()
            output.abandon()
        return self.stats()

    def drain(self) -> Stats:
        """Run a job whose results are written elsewhere."""
        for _ in self.bursts():
            pass
        return self.stats()

    def empty_table(self) -> _core.Table:
        return self._run.empty_table()

    def is_finished(self) -> bool:
        return self._run.is_finished()

    def stats(self) -> Stats:
        return Stats(*self._run.counts(), perf_counter() - self._started)

    def status(self) -> Status:
        return status_of(self._run.standing())

    def so_far(self) -> Callable[[], Result]:
        """Mark what has been kept until now, at a fixed cost. Any thread may then make a `Result` of it."""
        tables, late, rejected = self._tables or [self._run.empty_table()], self._aside.late, self._aside.rejected
        stats, plan, (a, b, c) = self.stats(), self._plan, (len(tables), len(late), len(rejected))
        return lambda: Result(_core.Table.concat(tables[:a]), stats, plan, late[:b], rejected[:c])

    def _take(self, burst: _core.Burst) -> None:
        self._aside.take(burst)
        if self._aside.keeps and len(burst.rows):
            self._tables.append(burst.rows)

    def _advance(self) -> Iterator[_core.Burst]:
        bar = None
        try:
            while (burst := self._run.advance()) is not None:
                for notice in burst.notices:
                    warn(notice, InputWarning)
                if bar is None and self._wants_bar():
                    from ebbtide._progress import Bar

                    bar = Bar(self._run.counts()[0])
                if bar is not None:
                    bar.show(self._run.counts()[0], self._run.progress())
                yield burst
        finally:
            self._run.close()
            if bar is not None:
                bar.close()

    def _wants_bar(self) -> bool:
        if self._progress is None and self._unattended and perf_counter() - self._started > _QUIET_SECONDS:
            from ebbtide._progress import is_watched

            self._progress = is_watched()
        return bool(self._progress)
