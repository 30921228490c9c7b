"""A run's counts, and what it is waiting for."""

from datetime import datetime
from typing import NamedTuple

from ebbtide import _core
from ebbtide._text import counted, moment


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
        waiting_for: What the next window is waiting for, in words.

    >>> driver = et.Driver(lambda s: s.with_event_time("time", delay="5s").window_all("10s").count())
    >>> driver.push(orders[:3])
    []
    >>> driver.status()
    3 rows in, 0 out. 1 window is open. The next ends at 2025-01-01 09:00:10, and waits for the watermark,
    now at 2025-01-01 09:00:01.999999, to move on by 8s.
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
    waiting_for: str

    def __repr__(self) -> str:
        aside = ((self.rows_late, "late"), (self.rows_rejected, "rejected"))
        counts = [f"{counted(self.rows_in, 'row')} in", f"{self.rows_out:,} out"]
        counts += [f"{count:,} {kind}" for count, kind in aside if count]
        return f"{', '.join(counts)}. {self.waiting_for}"

    def _repr_html_(self) -> str:
        from ebbtide._display import html_block, html_note

        return html_block(html_note(repr(self)))


def status_of(now: _core.Standing) -> Status:
    windows = (now.watermark, now.next_window_end, now.open_windows, now.held_back_by)
    return Status(*now.counts, *windows, now.held_back_by is None, _waiting_for(now))


def _waiting_for(now: _core.Standing) -> str:
    if now.held_back_by is None:
        return "The input has ended."
    if not now.open_windows:
        return "No window is open." if now.counts[0] else "It is waiting for the first row."
    opened = f"{counted(now.open_windows, 'window')} {'is' if now.open_windows == 1 else 'are'} open."
    if now.by_rows:
        return f"{opened} A count window waits for more rows of its key."
    if now.trigger:
        opened += f" The trigger {now.trigger} decides when a window fires."
    if now.next_window_end is None or (now.watermark and not now.to_go):
        return opened if now.trigger else f"{opened} None is waiting for the watermark."
    upcoming = f"{opened} The next ends at {moment(now.next_window_end)}"
    held = f" It is held back by {now.held_back_by}." if now.inputs > 1 else ""
    if now.watermark is None:
        advice = "Every input needs a row and a delay; with no delay, only the end of input fires windows."
        return f"{upcoming}, but there is no watermark yet.{held} {advice}"
    if now.by_clock:
        return f"{upcoming}, and waits for the clock to move on by {now.to_go}."
    return f"{upcoming}, and waits for the watermark, now at {moment(now.watermark)}, to move on by {now.to_go}.{held}"
