"""Streams that have been grouped by key or by window, and the functions that make a stream of them again."""

from __future__ import annotations  # so that inspect.signature() need not look the names up

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Never, Self

from ebbtide import _advice, _core, _stream
from ebbtide._errors import PlanError
from ebbtide._functions import Aggregator, Context, Window
from ebbtide._recipe import recipe_of, recorded
from ebbtide._types import Duration, Row
from ebbtide.triggers import Trigger

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ebbtide._stream import Stream

__tracebackhide__ = True


class Grouped:
    """The aggregates that a keyed stream and a windowed stream share. Each gives a `Stream`.

    A result row has the keys, then `window_start` and `window_end` if there are bounds, then the function's columns.
    """

    __slots__ = ("_grouping", "_recipe")
    __reduce__ = recipe_of

    def __init__(self, grouping: _core.Grouping) -> None:
        self._grouping = grouping

    @recorded
    def agg(self, /, *unnamed: Never, **named: _core.Aggregate | str) -> Stream:
        """Compute several aggregates, each under its keyword. One may be SQL text, even a formula of aggregates.

        >>> by_minute.agg(n=et.count(), big="SUM(money) FILTER (WHERE money > 4)").collect()
        window_start         window_end           n   big
        2025-01-01 09:00:00  2025-01-01 09:01:00  5  11.0
        """
        if unnamed:
            raise PlanError('agg takes each aggregate under a name, as in agg(total=et.sum("money"))')
        return _stream.Stream(self._grouping.aggregate(list(named.items())))

    def sum(self, column: str) -> Stream:
        """The total of `column`, under the same name.

        >>> et.stream(orders).key_by("uid").window("10s").sum("money").collect()
        uid  window_start         window_end           money
        ann  2025-01-01 09:00:00  2025-01-01 09:00:10    7.0
        bob  2025-01-01 09:00:00  2025-01-01 09:00:10    3.0
        ann  2025-01-01 09:00:10  2025-01-01 09:00:20    4.0
        bob  2025-01-01 09:00:10  2025-01-01 09:00:20    6.0
        """
        return self._only("sum", column)

    def min(self, column: str) -> Stream:
        """The smallest value of `column`, under the same name.

        >>> by_minute.min("money").print()
        +I[2025-01-01T09:00, 2025-01-01T09:01, 2.0]
        """
        return self._only("min", column)

    def max(self, column: str) -> Stream:
        """The largest value of `column`, under the same name.

        >>> by_minute.max("money").print()
        +I[2025-01-01T09:00, 2025-01-01T09:01, 6.0]
        """
        return self._only("max", column)

    def mean(self, column: str) -> Stream:
        """The average of `column` as a float, under the same name.

        >>> by_minute.mean("money").print()
        +I[2025-01-01T09:00, 2025-01-01T09:01, 4.0]
        """
        return self._only("mean", column)

    @recorded
    def count(self) -> Stream:
        """The number of rows, as `count`.

        >>> by_minute.count().print()
        +I[2025-01-01T09:00, 2025-01-01T09:01, 5]
        """
        return self.agg(count=_core.Aggregate("count", None))

    def min_by(self, column: str) -> Stream:
        """The whole row with the smallest `column`. The first to arrive wins a tie.

        >>> by_minute.min_by("money").select("uid", "money").print()
        +I[ann, 2.0]
        """
        return self._only("min_by", column)

    def max_by(self, column: str) -> Stream:
        """The whole row with the largest `column`. The first to arrive wins a tie.

        >>> by_minute.max_by("money").select("uid", "money").print()
        +I[bob, 6.0]
        """
        return self._only("max_by", column)

    @recorded
    def reduce(self, fn: Callable[[Row, Row], Row], *, schema: object = None) -> Stream:
        """Combine the rows two at a time, in order of arrival, and give the other columns of the row that is left.

        `schema` fixes the types of result columns, as in `{"money": float}`. So it does for the other functions.

        >>> by_minute.reduce(lambda a, b: {"money": a["money"] * b["money"]}).select("money").print()
        +I[720.0]
        """
        _advice.check_parameters("reduce", fn, "row", "row")
        return _stream.Stream(self._grouping.call("reduce", fn, schema))

    @recorded
    def aggregate(self, obj: Aggregator[Any], *, schema: object = None) -> Stream:
        """Fold the rows into an accumulator, with `obj.create()` and `obj.add(acc, row)`, and give `obj.result(acc)`.

        Sessions also need `obj.merge(a, b)`. A result that is a dict gives its columns; anything else gives `value`.

        >>> class Buyers:
        ...     def create(self): return set()
        ...     def add(self, seen, row): return seen | {row["uid"]}
        ...     def merge(self, a, b): return a | b
        ...     def result(self, seen): return "+".join(sorted(seen))
        >>> by_minute.aggregate(Buyers()).select("value").print()
        +I[ann+bob]
        """
        return _stream.Stream(self._grouping.call("aggregate", obj, schema))

    @recorded
    def _only(self, function: str, column: str) -> Stream:
        column = _advice.column_name(function, column)
        return _stream.Stream(self._grouping.aggregate([(column, _core.Aggregate(function, column))]))

    def __repr__(self) -> str:
        return f"{type(self).__name__}, waiting for a function such as sum, count or agg:\n{self._grouping.explain()}"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            early = "first call a function such as sum, count or agg" if name in dir(_stream.Stream) else None
            raise _advice.missing(self, f"a {type(self).__name__}", name, _advice.GROUPED.get(name, early))


class KeyedStream(Grouped):
    """A stream grouped by key. Choose a window next, or aggregate at once for one running result per input row.

    >>> et.stream(orders).key_by("uid").sum("money").select("uid", "money").print()
    +I[ann, 5.0]
    +I[bob, 3.0]
    +I[ann, 7.0]
    +I[ann, 11.0]
    +I[bob, 9.0]
    """

    __slots__ = ()

    @recorded
    def window(self, window: _core.Assigner | Duration) -> WindowedStream:
        """Group each key's rows into windows. A duration is short for `et.tumbling(duration)`.

        >>> et.stream(orders).key_by("uid").window("1m").count().print()
        +I[ann, 2025-01-01T09:00, 2025-01-01T09:01, 3]
        +I[bob, 2025-01-01T09:00, 2025-01-01T09:01, 2]
        """
        if callable(window):
            raise PlanError('window takes a duration or a kind of window with its size, such as et.tumbling("10s")')
        assigner = window if isinstance(window, _core.Assigner) else _core.Assigner.tumbling(window, 0)
        return WindowedStream(self._grouping.window(assigner))

    @recorded
    def count_window(self, size: int, *, every: int | None = None, partial: bool = False) -> WindowedStream:
        """Group each key's rows `size` at a time or, with `every`, fire over the last `size` after that many rows.

        A window that never fills does not fire, unless `partial` fires it at the end of input.

        >>> et.stream(orders).key_by("uid").count_window(2).sum("money").select("uid", "money").print()
        +I[ann, 7.0]
        +I[bob, 9.0]
        """
        for name, rows in (("size", size), ("every", 1 if every is None else every)):
            if not hasattr(rows, "__index__") or rows < 1:
                raise PlanError(f"a count window's {name} is a number of rows, 1 or more, got {rows!r}")
        return WindowedStream(self._grouping.count_window(size, every, partial))


class WindowedStream(Grouped):
    """A stream grouped into windows. Say when they fire, if not just once, and then what to compute.

    >>> et.stream(orders).window_all("10s").count().print()
    +I[2025-01-01T09:00, 2025-01-01T09:00:10, 3]
    +I[2025-01-01T09:00:10, 2025-01-01T09:00:20, 2]
    """

    __slots__ = ()

    @recorded
    def allowed_lateness(self, duration: Duration) -> Self:
        """Keep each window for `duration` after it fires. A row that arrives in that time fires it again.

        Results get a last column `firing` (0, 1, ...). `Result.latest()` keeps each window's final row.

        >>> timed = et.stream([*orders, orders[0]]).with_event_time("time", delay=0)
        >>> timed.window_all("10s").allowed_lateness("1m").count().collect()
        window_start         window_end           count  firing
        2025-01-01 09:00:00  2025-01-01 09:00:10      3       0
        2025-01-01 09:00:00  2025-01-01 09:00:10      4       1
        2025-01-01 09:00:10  2025-01-01 09:00:20      2       0
        """
        return type(self)(self._grouping.allowed_lateness(duration))

    @recorded
    def on_late(self, fn: Callable[[Row], object]) -> Self:
        """Hand each late row to `fn`, whole, instead of warning of it.

        >>> late = []
        >>> timed = et.stream([*orders, orders[0]]).with_event_time("time", delay=0)
        >>> _ = timed.window_all("10s").on_late(late.append).count().collect()
        >>> late == [orders[0]]
        True
        """
        return type(self)(self._grouping.on_late(fn))

    @recorded
    def trigger(self, trigger: _core.TriggerRule | Trigger) -> Self:
        """Fire when `trigger` says so: one of `et.triggers`, or an instance of your own subclass of `et.Trigger`.

        >>> by_minute.trigger(et.triggers.count(4)).count().select("count", "firing").print()
        +I[4, 0]
        """
        return type(self)(self._grouping.trigger(trigger))

    @recorded
    def evictor(self, evictor: _core.EvictorRule | Callable[[list[Row], Window], Iterable[Row]]) -> Self:
        """Remove rows for good at each firing, with one of `et.evictors` or a function that returns the rows to keep.

        >>> by_minute.evictor(lambda rows, window: rows[1:]).count().select("count").print()
        +I[4]
        """
        return type(self)(self._grouping.evictor(evictor))

    @recorded
    def apply(self, fn: Callable[[Any, Window, list[Row]], object], *, schema: object = None) -> Stream:
        """Call `fn(key, window, rows)` at each firing, for one result. A dict gives its columns, anything else `value`.

        `key` is the key's value, or a tuple for several columns. `rows` are in order of arrival.

        >>> windows = et.stream(orders).key_by("uid").window("1m")
        >>> windows.apply(lambda key, window, rows: f"{key}: {len(rows)} by {window.end:%R}").select("value").print()
        +I[ann: 3 by 09:01]
        +I[bob: 2 by 09:01]
        """
        _advice.check_parameters("apply", fn, "key", "window", "rows")
        return _stream.Stream(self._grouping.call("apply", fn, schema))

    @recorded
    def process(
        self, fn: Callable[[Any, Context, list[Row]], Iterable[object] | None], *, schema: object = None
    ) -> Stream:
        """As `apply`, but `fn(key, context, rows)` yields any number of results, and has the state in `et.Context`.

        >>> def new_buyers(key, context, rows):
        ...     for row in rows:
        ...         if context.key_state.setdefault(row["uid"], row) is row:
        ...             yield {"buyer": row["uid"]}
        >>> et.stream(orders).window_all("10s").process(new_buyers).select("buyer").print()
        +I[ann]
        +I[bob]
        """
        _advice.check_parameters("process", fn, "key", "context", "rows")
        return _stream.Stream(self._grouping.call("process", fn, schema))

    @recorded
    def fill_empty(self) -> Self:
        """Also emit the empty windows between a key's first and last row, with a count of 0 and other aggregates null.

        >>> et.stream(orders).filter("uid = 'bob'").window_all("5s").fill_empty().count().select("count").print()
        +I[1]
        +I[0]
        +I[0]
        +I[1]
        """
        return type(self)(self._grouping.fill_empty())

    def timeline(self, *, ax: Axes | None = None) -> Axes:
        """Run the stream and draw its rows by arrival and event time, with the watermark, windows and late rows.

        A long stream is drawn by each row's distance from the watermark.
        It draws on `ax`, or on a new figure. It needs the extra `notebook`.

        >>> timed = et.stream([*orders, orders[0]]).with_event_time("time", delay="2s")
        >>> timed.window_all("10s").timeline().get_title("left")
        '6 rows, 1 late'
        """
        from ebbtide._plots import timeline

        return timeline.draw(self._grouping, ax)
