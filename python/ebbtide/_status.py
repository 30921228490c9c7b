"""A run's counts, and what it is waiting for."""

from datetime import datetime
from typing import NamedTuple

from ebbtide._text import counted


class Stats(NamedTuple):
    """The counts of a run. Every row read is accepted, late or rejected.

    >>> et.stream(orders).window_all("10s").count().collect().stats
    Stats(rows_in=5, rows_late=0, rows_rejected=0, rows_out=2, seconds=...)
    """

    rows_in: int
    rows_late: int
    rows_rejected: int
    rows_out: int
    seconds: float


class Status(NamedTuple):
    """Where a `Job` or a `Driver` stands. It prints as a sentence.

    Attributes:
        watermark: The event time up to which the input is taken to be complete. `None` until it first moves.
        next_window_end: The end of the first window that has yet to fire.
        open_windows: How many pairs of key and window hold rows.
        held_back_by: The name of the input with the lowest watermark.
        ended: Whether the input has ended.

    >>> driver = et.Driver(lambda s: s.with_event_time("time", delay="5s").window_all("10s").count())
    >>> driver.push(orders[:3])
    []
    >>> driver.status()
    3 rows in, 0 out. 1 window is open. The next ends at 2025-01-01 09:00:10, and fires when the watermark,
    now at 2025-01-01 09:00:01.999999, has moved on by 8s.
    """

    rows_in: int
    rows_late: int
    rows_rejected: int
    rows_out: int
    watermark: datetime | None
    next_window_end: datetime | None
    open_windows: int
    held_back_by: str | None
    ended: bool
    to_go: str | None

    def __repr__(self) -> str:
        aside = ((self.rows_late, "late"), (self.rows_rejected, "rejected"))
        counts = [f"{counted(self.rows_in, 'row')} in", f"{self.rows_out:,} out"]
        counts += [f"{count:,} {kind}" for count, kind in aside if count]
        return f"{', '.join(counts)}. {self._waiting_for()}"

    def _waiting_for(self) -> str:
        if self.ended:
            return "The input has ended."
        if not self.open_windows:
            return "No window is open."
        opened = f"{counted(self.open_windows, 'window')} {'is' if self.open_windows == 1 else 'are'} open."
        if self.next_window_end is None:
            return f"{opened} None is waiting for the watermark."
        upcoming = f"{opened} The next ends at {self.next_window_end}"
        held = f" The watermark is held back by {self.held_back_by}." if self.held_back_by else ""
        if self.watermark is None:
            return (
                f"{upcoming}, but there is no watermark yet: every input needs a row, and a delay in with_event_time."
                f" Without a delay, only the end of input fires windows.{held}"
            )
        return f"{upcoming}, and fires when the watermark, now at {self.watermark}, has moved on by {self.to_go}.{held}"
