"""How far out of order a stream is."""

from __future__ import annotations  # so that inspect.signature() need not look the names up

from datetime import timedelta
from typing import TYPE_CHECKING

from ebbtide import _core
from ebbtide._execution import Execution
from ebbtide._text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARES = (0.5, 0.9, 0.99, 0.999, 1.0)

__tracebackhide__ = True


class Lateness:
    """How far each row of a stream arrived behind the newest time so far, as `Stream.lateness` gives it.

    A row that is no further behind than the delay is never late. One that is further behind may still find its window
    open, so the share kept by a real job is at least the share given here.

    >>> et.stream([*orders, orders[3]]).lateness()
    6 rows, 1 out of order
    to keep  delay
        50%  0s
        90%  6s
        99%  6s
      99.9%  6s
       100%  6s
    """

    def __init__(self, plan: _core.Plan) -> None:
        self._lags = _core.Lags(Execution(_core.Lags.plan(plan), {}, collecting=True).collect()._table)

    def delay_for(self, share: float) -> timedelta:
        """The smallest delay such that at least `share` of the rows, from 0 to 1, are no further behind than it.

        >>> et.stream([*orders, orders[3]]).lateness().delay_for(0.8)
        datetime.timedelta(0)
        """
        return self._lags.delay_for(share)

    def share_within(self, delay: str | timedelta) -> float:
        """The share of the rows that are no further behind than `delay`.

        >>> round(et.stream([*orders, orders[3]]).lateness().share_within("5s"), 2)
        0.83
        """
        return self._lags.share_within(delay)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the share of rows kept against the delay, on `ax` or a new figure. It needs the extra `notebook`.

        >>> et.stream([*orders, orders[3]]).lateness().plot().get_ylabel()
        'rows within the delay'
        """
        from ebbtide._plots import lateness

        return lateness.draw(self._lags, self._headline(), ax)

    def _headline(self) -> str:
        return f"{counted(self._lags.rows, 'row')}, {self._lags.disordered:,} out of order"

    def _advice(self) -> list[tuple[str, str]]:
        return [(f"{share * 100:g}%", _core.duration_text(self.delay_for(share))) for share in _SHARES]

    def __repr__(self) -> str:
        lines = [f"{share:>7}  {delay}" for share, delay in [("to keep", "delay"), *self._advice()]]
        return "\n".join([self._headline(), *lines])

    def _repr_html_(self) -> str:
        from ebbtide._display import html_block, html_grid, html_note

        return html_block(html_note(self._headline()), html_grid(["to keep", "delay"], self._advice(), ["right"] * 2))
