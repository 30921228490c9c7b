"""Flink's SQL window queries."""

from collections.abc import Mapping

from ebbtide import _core
from ebbtide._recipe import recorded
from ebbtide._sources import stream
from ebbtide._stream import Stream

__tracebackhide__ = True


@recorded
def sql(query: str, *, params: Mapping[str, object] | None = None, **tables: object) -> Stream:
    """Make a stream of a query in Flink's SQL. Its rows, column names and types are Flink's.

    Args:
        query: One `SELECT`. A mistake raises `SqlError` here, or at the first row if only that shows a table's columns.
        params: The values of `:name` placeholders. A `timedelta` is an interval, and a list goes in `IN (:name)`.
        tables: Each table that the query names: a `Stream`, or anything that `et.stream` takes.

    >>> query = '''
    ...     SELECT uid, SUM(money) AS total FROM t WHERE money > :least
    ...     GROUP BY uid, TUMBLE(`time`, INTERVAL '1' MINUTE)
    ... '''
    >>> et.sql(query, params={"least": 2}, t=orders).print()
    +I[ann, 9.0]
    +I[bob, 9.0]
    """
    values = [
        (name, list(value) if isinstance(value, list | tuple | set | frozenset) else [value])
        for name, value in (params or {}).items()
    ]
    plans = [(name, (table if isinstance(table, Stream) else stream(table))._plan) for name, table in tables.items()]
    return Stream(_core.sql(query, values, plans))
