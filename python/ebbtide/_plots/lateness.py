"""The share of rows kept, against the delay."""

from typing import TYPE_CHECKING

from ebbtide import _core
from ebbtide._plots import frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 500
_MARKED = (0.9, 0.99, 0.999)
_UNITS = ((86_400, "days"), (3_600, "hours"), (60, "minutes"), (1, "seconds"))


def draw(lags: _core.Lags, title: str, given: Axes | None) -> Axes:
    # One stray row would squeeze all the rest against the axis.
    longest = lags.delay_for(1.0)
    widest = min(longest, lags.delay_for(_MARKED[-1]) * 1.5) or longest
    seconds, unit = next((pair for pair in _UNITS if widest.total_seconds() >= 3 * pair[0]), (0.001, "milliseconds"))
    delays = [widest * step / _POINTS for step in range(_POINTS + 1)]

    ax = frame.axes(given)
    shares = [lags.share_within(delay) for delay in delays]
    ax.step([delay.total_seconds() / seconds for delay in delays], shares, where="post", color=frame.BLUE)
    for delay, share in {lags.delay_for(share): share for share in _MARKED}.items():
        point = (delay.total_seconds() / seconds, lags.share_within(delay))
        ax.plot(*point, "o", color=frame.ORANGE)
        text = f"{share * 100:g}%\n{_core.duration_text(delay)}"
        ax.annotate(text, point, xytext=(6, -6), textcoords="offset points", va="top", fontsize="small")
    ax.yaxis.set_major_formatter(frame.library("matplotlib.ticker").PercentFormatter(1))
    ax.set(xlabel=f"delay ({unit})", ylabel="rows within the delay")
    frame.caption(
        ax, title, [f"the furthest, {_core.duration_text(longest)} behind, is off the chart"] * (longest > widest)
    )
    return ax
