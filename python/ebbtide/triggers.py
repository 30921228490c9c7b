"""Rules for when a window fires, for `WindowedStream.trigger`.

With a trigger, results get a last column `firing` (0, 1, ...). A window that holds no rows emits nothing.
"""

from datetime import datetime
from enum import Enum, auto

from ebbtide._core import TriggerContext, TriggerRule
from ebbtide._functions import Window
from ebbtide._recipe import recorded
from ebbtide._types import Duration, Row

__all__ = ["continuous", "count", "processing_time", "purging"]

__tracebackhide__ = True


class Verdict(Enum):
    """A trigger's answer: `CONTINUE`, `FIRE` (emit a result), `PURGE` (drop the rows) or `FIRE_AND_PURGE`.

    `et.Trigger` has an example.
    """

    CONTINUE = auto()
    FIRE = auto()
    PURGE = auto()
    FIRE_AND_PURGE = auto()


class Trigger:
    """The base of a trigger of your own. A window then fires only when one of its methods says so.

    One instance serves every key and window, so keep what you need to remember in `context.state`. That state and the
    timers are freed when the window expires.

    >>> class Big(et.Trigger):
    ...     def on_element(self, row, time, window, context):
    ...         return et.Verdict.FIRE if row["money"] > 4 else et.Verdict.CONTINUE
    >>> by_minute.trigger(Big()).sum("money").select("money").print()
    +I[5.0]
    +I[20.0]
    """

    def on_element(self, row: Row, time: datetime, window: Window, context: TriggerContext) -> Verdict:
        """`row`, whose event time is `time`, has just entered `window`."""
        return Verdict.CONTINUE

    def on_event_time(self, time: datetime, window: Window, context: TriggerContext) -> Verdict:
        """The watermark has reached a timer that was set for `time`, or the time at which `window` expires."""
        return Verdict.CONTINUE

    def on_processing_time(self, time: datetime, window: Window, context: TriggerContext) -> Verdict:
        """The clock has reached a timer that was set for `time`."""
        return Verdict.CONTINUE

    def on_merge(self, window: Window, context: TriggerContext) -> None:
        """A session has grown into `window`, perhaps by joining others. Session windows need this method.

        The old timers are gone. `context.merged_states` has each old session's state, and `context.state` starts with
        the entries of them all.
        """


@recorded
def count(n: int) -> TriggerRule:
    """Fire after every `n` rows, and never by time.

    >>> by_minute.trigger(et.triggers.count(2)).sum("money").select("money", "firing").print()
    +I[8.0, 0]
    +I[14.0, 1]
    """
    return TriggerRule.count(n)


@recorded
def continuous(interval: Duration) -> TriggerRule:
    """Fire when the watermark reaches each multiple of `interval`, and at the window's end.

    >>> timed = et.stream(orders).with_event_time("time", delay=0)
    >>> timed.window_all("20s").trigger(et.triggers.continuous("10s")).count().select("count").print()
    +I[4]
    +I[5]
    """
    return TriggerRule.continuous(interval)


@recorded
def processing_time(interval: Duration) -> TriggerRule:
    """Fire when the clock reaches each multiple of `interval`, and at the window's end.

    >>> early = et.triggers.processing_time("5s")
    >>> driver = et.Driver(lambda s: s.window_all("1m").trigger(early).count().select("count"))
    >>> driver.push(orders), driver.advance_clock("5s")
    ([], [{'count': 5}])
    """
    return TriggerRule.processing_time(interval)


@recorded
def purging(trigger: TriggerRule | Trigger) -> TriggerRule:
    """Fire as `trigger` does, and empty the window each time.

    >>> by_minute.trigger(et.triggers.purging(et.triggers.count(2))).sum("money").select("money").print()
    +I[8.0]
    +I[6.0]
    """
    return TriggerRule.purging(trigger)
