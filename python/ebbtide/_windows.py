"""The kinds of window.

A duration is a `timedelta`, or text such as `"500ms"`, `"10s"`, `"1h30m"`, `"1d"`, `"1w"`, `"1mo"` or `"10 seconds"`.
"""

from collections.abc import Callable

from ebbtide._core import Assigner
from ebbtide._recipe import recorded
from ebbtide._types import Duration, Row

__tracebackhide__ = True


@recorded
def tumbling(size: Duration, *, offset: Duration = 0) -> Assigner:
    """Windows that follow one another with no gap or overlap. Each is `[start, start + size)`.

    They start at multiples of `size` since the epoch, plus `offset`. Weeks start on Monday and months on the 1st.
    When the event time has a zone, they follow the local clock.

    >>> et.stream(orders).window_all(et.tumbling("10s", offset="5s")).count().collect()
    window_start         window_end           count
    2025-01-01 08:59:55  2025-01-01 09:00:05      2
    2025-01-01 09:00:05  2025-01-01 09:00:15      2
    2025-01-01 09:00:15  2025-01-01 09:00:25      1
    """
    return Assigner.tumbling(size, offset)


@recorded
def sliding(size: Duration, *, every: Duration, offset: Duration = 0) -> Assigner:
    """Windows of `size` that start at each multiple of `every`, so that a row may be in several.

    >>> et.stream(orders).window_all(et.sliding("20s", every="10s")).count().collect()
    window_start         window_end           count
    2025-01-01 08:59:50  2025-01-01 09:00:10      3
    2025-01-01 09:00:00  2025-01-01 09:00:20      5
    2025-01-01 09:00:10  2025-01-01 09:00:30      2
    """
    return Assigner.sliding(size, every, offset)


@recorded
def cumulating(size: Duration, *, every: Duration, offset: Duration = 0) -> Assigner:
    """Windows that share a start and grow by `every` until they reach `size`, such as the day so far, hour by hour.

    >>> et.stream(orders).window_all(et.cumulating("20s", every="10s")).count().collect()
    window_start         window_end           count
    2025-01-01 09:00:00  2025-01-01 09:00:10      3
    2025-01-01 09:00:00  2025-01-01 09:00:20      5
    """
    return Assigner.cumulating(size, every, offset)


@recorded
def session(gap: Duration | Callable[[Row], Duration]) -> Assigner:
    """Bursts of activity. Each row opens `[time, time + gap)`, and a key's windows that overlap or touch are merged.

    `gap` may be a function of the row.

    >>> et.stream(orders).key_by("uid").window(et.session("8s")).count().collect()
    uid  window_start         window_end           count
    bob  2025-01-01 09:00:03  2025-01-01 09:00:11      1
    ann  2025-01-01 09:00:01  2025-01-01 09:00:20      3
    bob  2025-01-01 09:00:18  2025-01-01 09:00:26      1
    """
    return Assigner.session(gap)


@recorded
def global_window() -> Assigner:
    """One window per key, with no bounds. Only a trigger fires it.

    >>> pairs = et.triggers.purging(et.triggers.count(2))
    >>> et.stream(orders).key_by("uid").window(et.global_window()).trigger(pairs).sum("money").print()
    +I[ann, 7.0, ...0]
    +I[bob, 9.0, ...0]
    """
    return Assigner.global_window()
