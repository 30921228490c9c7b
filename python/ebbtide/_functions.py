"""What a window function written in Python is given."""

from datetime import datetime
from typing import Any, NamedTuple, Protocol

from ebbtide._types import Row


class Window(NamedTuple):
    """The bounds `[start, end)` of a window, in the zone of the event time. Count and global windows have `None`.

    Attributes:
        max_timestamp: The last instant in the window, one tick before `end`. It fires when the watermark gets there.

    >>> by_minute.apply(lambda key, window, rows: str(window.end - window.start)).select("value").print()
    +I[0:01:00]
    """

    start: datetime | None
    end: datetime | None
    max_timestamp: datetime


class Context(NamedTuple):
    """What `process` knows of a firing. Change the two dicts in place; snapshots and checkpoints pickle them.

    Attributes:
        window: The window that is firing.
        watermark: The watermark that made it fire, or that a late row met.
        window_state: Kept from one firing of this key's window to the next, until the window expires.
        key_state: Shared by all windows of this key, for as long as it is not empty.

    >>> def numbered(key, context, rows):
    ...     context.key_state["n"] = context.key_state.get("n", 0) + 1
    ...     yield context.key_state["n"]
    >>> et.stream(orders).window_all("10s").process(numbered).select("value").print()
    +I[1]
    +I[2]
    """

    window: Window
    watermark: datetime
    window_state: dict[Any, Any]
    key_state: dict[Any, Any]


class Aggregator[Accumulator](Protocol):
    """The object that `aggregate` takes. Session windows also need `merge(a, b)`, which returns the two combined."""

    def create(self) -> Accumulator: ...
    def add(self, accumulator: Accumulator, row: Row, /) -> Accumulator: ...
    def result(self, accumulator: Accumulator, /) -> object: ...
