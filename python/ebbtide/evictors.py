"""Rules for which rows a window keeps, for `WindowedStream.evictor`.

An evictor runs each time the window fires, before its function. The rows that it removes do not come back.
"""

from ebbtide._core import EvictorRule
from ebbtide._recipe import recorded
from ebbtide._types import Duration

__all__ = ["count", "time"]

__tracebackhide__ = True


@recorded
def count(n: int) -> EvictorRule:
    """Keep the last `n` rows to arrive.

    >>> by_minute.evictor(et.evictors.count(2)).sum("money").select("money").print()
    +I[10.0]
    """
    return EvictorRule.count(n)


@recorded
def time(size: Duration) -> EvictorRule:
    """Keep the rows that are less than `size` older than the window's newest.

    >>> by_minute.evictor(et.evictors.time("15s")).sum("money").select("money").print()
    +I[12.0]
    """
    return EvictorRule.time(size)
