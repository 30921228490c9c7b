"""The rows that a run gave."""

from __future__ import annotations  # so that inspect.signature() need not look the names up

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ebbtide import _advice, _core
from ebbtide._errors import optional
from ebbtide._schema import Schema
from ebbtide._status import Stats
from ebbtide._text import counted
from ebbtide._types import Row

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from matplotlib.axes import Axes

__tracebackhide__ = True


class Result:
    """The rows that a run gave, with its counts and the rows that it set aside.

    Any Arrow library reads it without a copy. It also acts as a list of dicts, and compares equal to one.

    >>> result = et.stream(orders).key_by("uid").window("1m").count().select("uid", "count").collect()
    >>> len(result), result[0]
    (2, {'uid': 'ann', 'count': 3})
    """

    __slots__ = ("_late", "_plan", "_rejected", "_stats", "_table")

    def __init__(
        self,
        table: _core.Table,
        stats: tuple[int, int, int, int, float],
        plan: _core.Plan | None = None,
        late: Sequence[_core.Table] = (),
        rejected: Sequence[_core.Table] = (),
    ) -> None:
        self._table, self._stats, self._plan, self._late, self._rejected = table, stats, plan, late, rejected

    @property
    def stats(self) -> Stats:
        """The run's `rows_in`, `rows_late`, `rows_rejected`, `rows_out` and `seconds`.

        >>> by_minute.count().collect().stats.rows_in
        5
        """
        return Stats(*self._stats)

    @property
    def late(self) -> Result:
        """The rows that arrived after all their windows had closed. A file's unused columns may be left out.

        >>> timed = et.stream([*orders, orders[0]]).with_event_time("time", delay=0)
        >>> timed.window_all("10s").count().collect().late
        time                 uid  money
        2025-01-01 09:00:01  ann    5.0
        """
        return Result(_core.Table.concat(self._late), self._stats)

    @property
    def rejected(self) -> Result:
        """The bad rows that `on_bad_row="skip"` set aside: `source`, `line`, `column`, `value`, `reason` and `row`.

        >>> timed = et.stream([{"time": "2025-01-01"}, {"time": "soon"}]).with_event_time("time")
        >>> timed.collect(on_bad_row="skip").rejected[0]["value"]
        'soon'
        """
        return Result(_core.Table.concat(self._rejected or [_core.no_bad_rows()]), self._stats)

    @property
    def schema(self) -> Schema:
        """The columns.

        >>> by_minute.count().collect().schema["count"]
        'int64'
        """
        return Schema(self._table)

    def latest(self) -> Result:
        """Keep the final row of each window that fired more than once, and drop sessions that were merged away.

        >>> timed = et.stream([*orders, orders[0]]).with_event_time("time", delay=0)
        >>> timed.window_all("10s").allowed_lateness("1m").count().collect().latest()
        window_start         window_end           count  firing
        2025-01-01 09:00:00  2025-01-01 09:00:10      4       1
        2025-01-01 09:00:10  2025-01-01 09:00:20      2       0
        """
        if self._plan is None:
            return self
        return Result(_core.latest(self._table, self._plan), self._stats, None, self._late, self._rejected)

    def to_list(self) -> list[Row]:
        """The rows as dicts.

        >>> by_minute.count().select("count").collect().to_list()
        [{'count': 5}]
        """
        return self._table.to_list()

    def to_arrow(self) -> pa.Table:
        """The rows as a pyarrow table, without a copy.

        >>> by_minute.count().collect().to_arrow().shape
        (1, 3)
        """
        return optional("pyarrow", "arrow").table(self._table)

    def to_pandas(self) -> pd.DataFrame:
        """The rows as a pandas frame.

        >>> by_minute.count().collect().to_pandas()["count"].tolist()
        [5]
        """
        optional("pandas", "pandas")
        return optional("pyarrow", "pandas").table(self._table).to_pandas()

    def to_polars(self) -> pl.DataFrame:
        """The rows as a Polars frame.

        >>> by_minute.count().collect().to_polars()["count"].to_list()
        [5]
        """
        frame: pl.DataFrame = optional("polars", "polars").DataFrame(self._table)
        return frame

    def plot(
        self, y: str | None = None, *, x: str | None = None, by: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw the column `y` over the time column `x`, with a line for each value of `by`.

        By default these are the first aggregate, the windows' ends and the keys. Of many keys it draws those with the
        largest totals, and says so. Of a window that fired again it draws the last row.
        It draws on `ax`, or on a new figure. It needs the extra `notebook`.

        >>> len(et.stream(orders).key_by("uid").window("10s").sum("money").collect().plot().lines)
        2
        """
        from ebbtide._plots import lines

        final = self.latest() if x is None and "window_end" in self.schema else self
        return lines.draw(final._table, x, y, by, ax, superseded=len(self) - len(final))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Row]:
        return self._table.rows()

    def __getitem__(self, index: int) -> Row:
        if not hasattr(index, "__index__"):
            raise TypeError(f"a Result is indexed by row number, got {index!r}: use to_list() or to_pandas() for more")
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no row {index} in a result of {counted(len(self), 'row')}")
        return self._table.slice(index % len(self), 1).to_list()[0]

    def __eq__(self, other: object) -> bool:
        return self.to_list() == list(other) if isinstance(other, Result | list) else NotImplemented

    def __repr__(self) -> str:
        from ebbtide._display import SHOWN_ROWS, text_table

        lines = [text_table(self._table)]
        if not 0 < len(self) <= SHOWN_ROWS:
            lines.append(f"[{counted(len(self), 'row')}]")
        lines += [f"[{counted(len(rows), f'{name} row')}: see .{name}]" for name, rows in self._set_aside()]
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        from ebbtide._display import html_block, html_folded, html_note, html_table

        counts = counted(len(self), "row")
        if self._plan is not None:
            counts += f", from {self.stats.rows_in:,} read"
        aside = [
            html_folded(f"{counted(len(rows), f'{name} row')}, kept in .{name}", html_table(rows._table))
            for name, rows in self._set_aside()
        ]
        return html_block(html_table(self._table), html_note(counts), *aside)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            from ebbtide._stream import Stream

            early = "call it on the stream, before collect(), or on et.stream(result)" if name in dir(Stream) else None
            raise _advice.missing(self, "a Result", name, _advice.RESULT.get(name, early))

    def _set_aside(self) -> list[tuple[str, Result]]:
        return [(name, rows) for name, rows in (("late", self.late), ("rejected", self.rejected)) if len(rows)]
