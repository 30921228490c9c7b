"""A stream, and the steps that make one stream from another."""

from __future__ import annotations  # so that inspect.signature() need not look the names up

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, Never

from ebbtide import _advice, _core, _grouped
from ebbtide._errors import PlanError
from ebbtide._lateness import Lateness
from ebbtide._recipe import recorded
from ebbtide._runnable import Runnable
from ebbtide._schema import Schema
from ebbtide._types import Duration, Row

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from ebbtide._grouped import KeyedStream, WindowedStream

__tracebackhide__ = True


class Stream(Runnable):
    """A lazy, immutable description of rows. It runs afresh each time it is asked for results.

    Make one with `et.stream`, `et.sql` or one of the `et.read_` functions.

    >>> totals = et.stream(orders).key_by("uid").window("1m").sum("money")
    >>> totals.collect()
    uid  window_start         window_end           money
    ann  2025-01-01 09:00:00  2025-01-01 09:01:00   11.0
    bob  2025-01-01 09:00:00  2025-01-01 09:01:00    9.0
    """

    __slots__ = ()

    @recorded
    def with_event_time(
        self,
        column: str,
        *,
        delay: Duration | None = None,
        unit: Literal["s", "ms", "us", "ns"] | None = None,
        format: str | None = None,
        tz: str | ZoneInfo | None = None,
        input_tz: str | ZoneInfo | None = None,
        ambiguous: Literal["raise", "earlier", "later"] = "raise",
        name: str | None = None,
        strict: bool = False,
        idle: Duration | None = None,
        max_ahead: Duration | None = "auto",
    ) -> Stream:
        """Say when each row happened, and how far out of order rows may arrive.

        After each row the watermark becomes `newest time - delay - 1 tick`. A window `[start, end)` fires when the
        watermark reaches `end - 1 tick`. A tick is one unit of the timestamp.

        Args:
            column: Timestamps, dates, text, or numbers since the epoch. It becomes a timestamp column.
            delay: How long to wait for stragglers. With `None` only the end of input fires windows, and no row is late.
            unit: The unit of numbers. It is never guessed.
            format: A `strftime` pattern, for text that is not ISO 8601 or a common spelling of it.
            tz: The zone of window boundaries and of the result, such as `"Europe/Paris"`.
            input_tz: Where times with no zone were recorded. Required when `tz` meets such times.
            ambiguous: What to make of a local time that the clocks repeat or skip. By default it is a bad row.
            name: Leave `column` as it is, and add the timestamp as a last column with this name.
            strict: Leave out the tick, as Flink SQL's `WATERMARK FOR` does.
            idle: How long a live input may be silent before it stops holding the watermark back.
            max_ahead: With a `delay`, a row further than this past the wall clock is a bad row. `"auto"` is a day on
                live sources and a year on others; `None` turns the check off.

        >>> et.stream([{"t": 1500}]).with_event_time("t", unit="ms", delay="5s").print()
        +I[1970-01-01T00:00:01.500]
        """
        tz, input_tz = None if tz is None else str(tz), None if input_tz is None else str(input_tz)
        options = (delay, unit, format, tz, input_tz, ambiguous, name, strict, idle, max_ahead)
        return Stream(self._plan.with_event_time(_advice.column_name("with_event_time", column), *options))

    @recorded
    def with_processing_time(self, name: str = "proctime") -> Stream:
        """Stamp each row with the clock, in a new column. Windows then fire by the clock, whether rows come or not.

        >>> driver = et.Driver(lambda s: s.with_processing_time().window_all("1m").count().select("count"))
        >>> driver.push(orders)
        []
        >>> driver.advance_clock("1m")
        [{'count': 5}]
        """
        return Stream(self._plan.with_processing_time(name))

    @recorded
    def filter(self, condition: str | Callable[[Row], object]) -> Stream:
        """Keep the rows for which `condition` is true. A dropped row has still moved the watermark.

        `condition` is a SQL expression, which runs natively, or a function of the row.

        >>> et.stream(orders).filter("money > 4 AND uid = 'ann'").print()
        +I[2025-01-01T09:00:01, ann, 5.0]
        """
        if isinstance(condition, str):
            return Stream(self._plan.filter(condition))
        if not callable(condition):
            raise PlanError(
                f'filter takes SQL text, such as "money > 4", or a function, got {type(condition).__name__}'
            )
        return Stream(self._plan.call("filter", condition, None))

    @recorded
    def map(self, fn: Callable[[Row], object], schema: object = None) -> Stream:
        """Replace each row with `fn(row)`, which keeps its event time. A dict gives its columns, anything else `value`.

        `schema` fixes the types of some columns, as in `{"cents": int}`. An Arrow schema gives them all.

        >>> et.stream(orders[:1]).map(lambda row: {"name": row["uid"].title()}).print()
        +I[Ann]
        """
        return Stream(self._plan.call("map", fn, schema))

    @recorded
    def flat_map(self, fn: Callable[[Row], Iterable[object] | None], schema: object = None) -> Stream:
        """As `map`, but `fn(row)` yields, or returns a list of, any number of results.

        >>> et.stream([{"line": "to be"}]).flat_map(lambda row: row["line"].split()).collect().to_list()
        [{'value': 'to'}, {'value': 'be'}]
        """
        return Stream(self._plan.call("flat_map", fn, schema))

    @recorded
    def map_batches(self, fn: Callable[[Any], object]) -> Stream:
        """Pass the rows through `fn` as pyarrow batches of at most 65,536. It returns Arrow data or a DataFrame.

        Between a `delay` and its window, `fn` must return the same rows in the same order.

        >>> et.stream(orders[:1]).map_batches(lambda batch: batch.drop_columns("time")).print()
        +I[ann, 5.0]
        """
        return Stream(self._plan.map_batches(fn))

    @recorded
    def select(self, /, *columns: str, **computed: str) -> Stream:
        """Keep `columns`, followed by one column for each SQL expression. Rows keep their event time.

        >>> et.stream(orders[:1]).select("uid", cents="money * 100").print()
        +I[ann, 500.0]
        """
        return Stream(
            self._plan.select(_names("select", columns), _expressions("select", (), computed), keep_others=False)
        )

    @recorded
    def with_columns(self, /, *unnamed: Never, **computed: str) -> Stream:
        """Add one column for each SQL expression, or replace the column of that name.

        >>> et.stream(orders[:1]).with_columns(uid="UPPER(uid)", half="money / 2").print()
        +I[2025-01-01T09:00:01, ANN, 5.0, 2.5]
        """
        return Stream(self._plan.select((), _expressions("with_columns", unnamed, computed), keep_others=True))

    @recorded
    def union(self, *others: Stream) -> Stream:
        """Interleave streams that have the same columns. The watermark is the lowest of theirs.

        >>> et.stream(orders).union(et.stream(orders)).window_all("1m").count().select("count").print()
        +I[10]
        """
        for other in others:
            if not isinstance(other, Stream):
                raise TypeError(f"union takes streams, as in a.union(b, et.stream(rows)), got {type(other).__name__}")
        return Stream(self._plan.union([other._plan for other in others]))

    @recorded
    def key_by(self, *columns: str | Callable[[Row], object], schema: object = None) -> KeyedStream:
        """Group rows by the values of `columns`. Null is a key like any other.

        A single function of the row makes the column `key` instead, whose type `schema={"key": int}` can fix.

        >>> et.stream(orders).key_by("uid").window("1m").count().select("uid", "count").print()
        +I[ann, 3]
        +I[bob, 2]
        """
        if len(columns) == 1 and callable(columns[0]):
            return _grouped.KeyedStream(self._plan.call("key_by", columns[0], schema).key_by(["key"]))
        if schema is not None:
            raise TypeError("key_by takes schema= only with a function")
        if not columns:
            raise PlanError("key_by needs a column; for windows over all rows, use window_all")
        return _grouped.KeyedStream(self._plan.key_by(_names("key_by", columns)))

    @recorded
    def window_all(self, window: _core.Assigner | Duration) -> WindowedStream:
        """Group all rows into windows, with no key. A duration is short for `et.tumbling(duration)`.

        >>> et.stream(orders).window_all("1m").sum("money").print()
        +I[2025-01-01T09:00, 2025-01-01T09:01, 20.0]
        """
        return _grouped.KeyedStream(self._plan.key_by(())).window(window)

    @recorded
    def count_window_all(self, size: int, *, every: int | None = None, partial: bool = False) -> WindowedStream:
        """As `KeyedStream.count_window`, with no key.

        >>> et.stream(orders).count_window_all(3, partial=True).sum("money").select("money").print()
        +I[10.0]
        +I[10.0]
        """
        return _grouped.KeyedStream(self._plan.key_by(())).count_window(size, every=every, partial=partial)

    def lateness(self) -> Lateness:
        """Run a bounded stream, and report how far out of order its rows are. Use it to choose a `delay`.

        >>> et.stream([*orders, orders[3]]).lateness().delay_for(1.0)
        datetime.timedelta(seconds=6)
        """
        return Lateness(self._plan)

    @property
    def schema(self) -> Schema | None:
        """The columns, or `None` if only running will tell, as with a generator or a socket.

        >>> et.stream(orders).window_all("1m").count().schema.names
        ['window_start', 'window_end', 'count']
        """
        table = self._plan.empty_table()
        return None if table is None else Schema(table)

    def explain(self) -> str:
        """The steps, one a line, with how each window keeps its state and which steps call Python. Nothing runs.

        >>> "filter" in et.stream(orders).filter("money > 3").explain()
        True
        """
        return self._plan.explain()

    def __repr__(self) -> str:
        return f"{self.explain()}\n{self._columns()}"

    def _repr_html_(self) -> str:
        from ebbtide._display import html_block, html_code, html_note, html_table

        table = self._plan.empty_table()
        columns = html_note(self._columns()) if table is None else html_table(table)
        heading = html_note("A stream. It runs when you ask for results, as with collect().")
        return html_block(heading, html_code(self.explain()), columns)

    def _columns(self) -> str:
        if (schema := self.schema) is None:
            return "Its columns are known once it runs."
        return f"Columns: {', '.join(f'{name} ({kind})' for name, kind in schema.items())}"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            raise _advice.missing(self, "a Stream", name, _advice.STREAM.get(name))


def _names(call: str, columns: tuple[Any, ...]) -> tuple[str, ...]:
    for column in columns:
        if not isinstance(column, str):
            raise PlanError(f"{call} takes the names of columns, as in {call}('a', 'b'), got {column!r}")
    return columns


def _expressions(call: str, unnamed: tuple[object, ...], computed: dict[str, str]) -> list[tuple[str, str]]:
    if unnamed or not all(isinstance(text, str) for text in computed.values()):
        raise PlanError(f'{call} takes named SQL text, as in {call}(cents="money * 100"). For a function, use map')
    return list(computed.items())
