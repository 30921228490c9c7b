"""What becomes of the rows that a run sets aside."""

from ebbtide import _core
from ebbtide._errors import LateRowsWarning, PlanError
from ebbtide._text import counted, warn
from ebbtide._types import OnBadRow

__tracebackhide__ = True


class Aside:
    """Keeps late and rejected rows if asked to, hands bad rows to the user's function, and warns of late rows once."""

    def __init__(self, on_bad_row: OnBadRow) -> None:
        if on_bad_row not in ("raise", "skip") and not callable(on_bad_row):
            raise PlanError(f"on_bad_row must be 'raise', 'skip' or a function, got {on_bad_row!r}")
        self.skips_bad_rows = on_bad_row != "raise"
        self.keeps = False
        self.late: list[_core.Table] = []
        self.rejected: list[_core.Table] = []
        self._handler = on_bad_row if callable(on_bad_row) else None
        self._late_rows = 0
        self._delay: str | None = None
        self._warned = False

    def take(self, burst: _core.Burst) -> None:
        if (late := burst.late) is not None:
            self._late_rows += len(late)
            self._delay = burst.delay_needed
            if self.keeps:
                self.late.append(late)
        if (rejected := burst.rejected) is not None:
            if self._handler:
                for row in rejected.rows():
                    self._handler(row)
            elif self.keeps:
                self.rejected.append(rejected)

    def forget_late_rows(self) -> None:
        self._late_rows = 0

    def warn_of_late_rows(self, *, so_far: bool = False) -> None:
        if self._warned or not self._late_rows:
            return
        self._warned = True
        one = self._late_rows == 1
        where = f"See .late for {'it' if one else 'them'}" if self.keeps else "Use on_late(fn) to receive late rows"
        warn(
            f"{counted(self._late_rows, 'late row')} {'is' if one else 'are'} in no result{' so far' * so_far}. "
            f"A delay of {self._delay} would have kept {'it' if one else 'them all'}. {where}.",
            LateRowsWarning,
        )
