"""The share of rows kept, against the delay."""

from typing import TYPE_CHECKING

from ebbtide import _core
from ebbtide._plots import frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 500
_MARKED = (0.9, 0.99, 0.999)


def draw(lags: _core.Lags, title: str, given: Axes | None) -> Axes:
    # One stray row would squeeze all the rest against the axis.
    longest = lags.delay_for(1.0)
    widest = min(longest, lags.delay_for(_MARKED[-1]) * 1.5) or longest
    seconds, unit = frame.unit_for(widest.total_seconds())
    delays = [widest * step / _POINTS for step in range(_POINTS + 1)]

    ax = frame.axes(given)
    shares = [lags.share_within(delay) for delay in delays]
    ax.step([delay.total_seconds() / seconds for delay in delays], shares, where="post", color=frame.BLUE)
    for delay in sorted({lags.delay_for(share) for share in _MARKED}):
        point = (delay.total_seconds() / seconds, lags.share_within(delay))
        ax.plot(*point, "o", color=frame.ORANGE)
        text = f"{int(point[1] * 1000) / 10:g}%\n{_core.duration_text(delay)}"
        ax.annotate(text, point, xytext=(6, -6), textcoords="offset points", va="top", fontsize="small")
    ax.yaxis.set_major_formatter(frame.library("matplotlib.ticker").PercentFormatter(1))
    ax.set(xlabel=f"delay ({unit})", ylabel="rows within the delay")
    frame.caption(
        ax, title, [f"the furthest, {_core.duration_text(longest)} behind, is off the chart"] * (longest > widest)
    )
    return ax
