"""Stepping a job through time by hand."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from ebbtide import _core
from ebbtide._aside import Aside
from ebbtide._errors import PlanError
from ebbtide._result import Result
from ebbtide._status import Stats, Status, status_of
from ebbtide._stream import Stream
from ebbtide._types import Duration, OnBadRow, Row

__tracebackhide__ = True


class Driver:
    """Runs a job one step at a time, with no thread and no sleep. Each step returns the rows that it fired.

    Args:
        job: A function from one or more streams to a stream. Its parameters name the inputs.
        schema: The types of some or all columns. Otherwise the first rows fix them.
        names: The names of the columns, for rows that are plain tuples.
        on_bad_row: `"raise"`, `"skip"` to keep bad rows in `rejected`, or a function that is given each.
        snapshot: What `snapshot()` gave for the same job, to carry on from there.

    With several inputs, `schema` and `names` may be dicts by the inputs' names.

    >>> driver = et.Driver(lambda s: s.with_event_time("time", delay=0).window_all("10s").count().select("count"))
    >>> driver.push(orders[:3])
    []
    >>> driver.push(orders[3])
    [{'count': 3}]
    """

    def __init__(
        self,
        job: Callable[..., Stream],
        *,
        schema: Any = None,
        names: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
        on_bad_row: OnBadRow = "raise",
        snapshot: bytes | None = None,
    ) -> None:
        self._inputs = _parameters(job)
        inputs = [_core.Input(name, self._own(name, names), self._own(name, schema)) for name in self._inputs]
        stream = job(*(Stream(each.plan) for each in inputs))
        if not isinstance(stream, Stream):
            raise PlanError(f"a job must return a Stream, such as a window's sum or count, got {type(stream).__name__}")
        self._aside = Aside(on_bad_row)
        self._aside.keeps = True
        self._driver = _core.Driver(stream._plan, inputs, self._aside.skips_bad_rows, snapshot)
        self._undelivered: list[Row] = []

    def push(self, rows: object = None, /, **by_input: object) -> list[Row]:
        """Feed one dict, or anything that `et.stream` takes. Feed a job of several inputs by their names.

        >>> driver = et.Driver(lambda web, shop: web.union(shop).select("uid"))
        >>> driver.push(web=orders[0], shop=orders[1])
        [{'uid': 'ann'}, {'uid': 'bob'}]
        """
        if rows is not None:
            if len(self._inputs) > 1:
                raise PlanError(f"this job has several inputs: name one, as in push({self._inputs[0]}=rows)")
            if not by_input:
                return self._fired(self._driver.push(0, rows))
            raise PlanError("give the rows once, with or without the input's name")
        for number, data in [(self._number(name), data) for name, data in by_input.items()]:
            self._take(self._driver.push(number, data))
        return self._fired(None)

    def advance_watermark(self, time: datetime | float | str) -> list[Row]:
        """Move the watermark of every input to `time`. It never moves back.

        `time` is a `datetime`, or a value such as the time column holds.

        >>> driver = et.Driver(lambda s: s.with_event_time("time", delay=0).window_all("1m").count().select("count"))
        >>> driver.push(orders)
        []
        >>> driver.advance_watermark(datetime(2025, 1, 1, 9, 1))
        [{'count': 5}]
        """
        return self._fired(self._driver.advance_watermark(time))

    def advance_clock(self, duration: Duration) -> list[Row]:
        """Move processing time on. It starts at the epoch, and nothing else moves it. `idle` goes by it too.

        >>> driver = et.Driver(lambda s: s.with_processing_time().window_all("1m").count().select("count"))
        >>> driver.push(orders), driver.advance_clock("59s"), driver.advance_clock("1s")
        ([], [], [{'count': 5}])
        """
        return self._fired(self._driver.advance_clock(duration))

    def finish(self) -> list[Row]:
        """End the input, which fires the windows that are still open.

        >>> driver = et.Driver(lambda s: s.window_all("1m").count().select("count"))
        >>> driver.push(orders), driver.finish()
        ([], [{'count': 5}])
        """
        return self._fired(self._driver.finish())

    @property
    def watermark(self) -> datetime | None:
        """The watermark, or `None` until it first moves.

        >>> driver = et.Driver(lambda s: s.with_event_time("time", delay="5s", strict=True).window_all("1m").count())
        >>> driver.push(orders), driver.watermark
        ([], datetime.datetime(2025, 1, 1, 9, 0, 13))
        """
        return self.status().watermark

    @property
    def late(self) -> Result:
        """The late rows so far. It compares equal to a list of dicts.

        >>> driver = et.Driver(lambda s: s.with_event_time("time", delay=0).window_all("10s").count())
        >>> _ = driver.push([orders[4], orders[0]])
        >>> driver.late == [orders[0]]
        True
        """
        return self._set_aside().late

    @property
    def rejected(self) -> Result:
        """The bad rows that `on_bad_row="skip"` has set aside so far.

        >>> driver = et.Driver(lambda s: s.with_event_time("time"), on_bad_row="skip")
        >>> driver.push({"time": "soon"}), len(driver.rejected)
        ([], 1)
        """
        return self._set_aside().rejected

    def open_windows(self) -> list[Row]:
        """The keys and bounds of each window that holds rows.

        >>> driver = et.Driver(lambda s: s.key_by("uid").window("1m").count())
        >>> driver.push(orders), [window["uid"] for window in driver.open_windows()]
        ([], ['ann', 'bob'])
        """
        return self._driver.open_windows().to_list()

    def status(self) -> Status:
        """The counts so far, the watermark, and what the next window is waiting for.

        >>> et.Driver(lambda s: s.window_all("1m").count()).status()
        0 rows in, 0 out. It is waiting for the first row.
        """
        return status_of(self._driver.standing())

    def snapshot(self) -> bytes:
        """The job's state, for `Driver(job, snapshot=...)`. It has the counts, but not the late and rejected rows.

        >>> def job(s):
        ...     return s.window_all("1m").count().select("count")
        >>> driver = et.Driver(job)
        >>> driver.push(orders)
        []
        >>> et.Driver(job, snapshot=driver.snapshot()).finish()
        [{'count': 5}]
        """
        return self._driver.snapshot()

    def __repr__(self) -> str:
        return f"<Driver: {self.status()}>"

    def _take(self, burst: _core.Burst | None) -> None:
        if burst is not None:
            self._undelivered += burst.rows.to_list()
            self._aside.take(burst)

    def _fired(self, burst: _core.Burst | None) -> list[Row]:
        """If a step raises after it has fired rows, the next step returns them."""
        self._take(burst)
        self._aside.warn_of_late_rows(so_far=True)
        fired, self._undelivered = self._undelivered, []
        return fired

    def _set_aside(self) -> Result:
        stats = Stats(*self.status()[:4], 0.0)
        return Result(_core.Table.concat([]), stats, None, self._aside.late, self._aside.rejected)

    def _number(self, name: str) -> int:
        if name not in self._inputs:
            raise PlanError(f"this job has no input '{name}'. Its inputs are: {', '.join(self._inputs)}")
        return self._inputs.index(name)

    def _own(self, name: str, option: Any) -> Any:
        """The part of `schema` or `names` that is for the input `name`."""
        by_input = isinstance(option, dict) and all(
            key in self._inputs and (isinstance(value, Mapping | list | tuple) or hasattr(value, "names"))
            for key, value in option.items()
        )
        return option.get(name) if by_input else option


def _parameters(job: Callable[..., Stream]) -> list[str]:
    """The names of the parameters that `job` must be given."""
    from annotationlib import Format
    from inspect import Parameter, signature

    advice = "Driver takes a function from streams to a stream, such as lambda orders: orders.window_all('1m').count()"
    if not callable(job):
        raise PlanError(f"{advice}, got {type(job).__name__}")
    parameters = signature(job, annotation_format=Format.FORWARDREF).parameters.values()
    names = [each.name for each in parameters if each.default is each.empty and each.kind < Parameter.VAR_POSITIONAL]
    if not names:
        raise PlanError(f"{advice}. This one has no positional parameter")
    return names
