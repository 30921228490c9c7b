"""Rows by arrival and event time, with the watermark, the windows and the late rows."""

from typing import TYPE_CHECKING, Any

from ebbtide import _core
from ebbtide._execution import Execution
from ebbtide._plots import frame
from ebbtide._text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WINDOWS = 200
_MOST_LATE_ROWS = 1_000


def draw(grouping: _core.Grouping, given: Axes | None) -> Axes:
    arrow, numpy = frame.library("pyarrow"), frame.library("numpy")
    trace = _core.Trace(grouping)
    result = Execution(trace.plan, {}, collecting=True).collect(warn=False)
    rows, windows, late = arrow.table(trace.sample()), arrow.table(result.latest()), arrow.table(result.late)
    arrivals, marks = rows["arrival"].to_numpy(), rows["watermark"].to_numpy()

    ax = frame.axes(given)
    size = 28 if len(rows) <= 100 else 5
    drawn: dict[str, Any] = {}
    left_out = [f"{len(rows):,} rows drawn"] * (len(rows) < trace.rows)
    drawn["row"] = ax.scatter(arrivals, rows["time"].to_numpy(), size, frame.BLUE, linewidths=0, zorder=3)
    if len(late):
        shown = late.take(numpy.arange(0, len(late), -(-len(late) // _MOST_LATE_ROWS)))
        points = shown[trace.ARRIVAL].to_numpy(), shown[trace.TIME].to_numpy()
        drawn["late row"] = ax.scatter(*points, size * 2.5, frame.RED, marker="X", linewidths=0, zorder=4)
        left_out += [f"{len(shown):,} late rows drawn"] * (len(shown) < len(late))
    if rows["watermark"].null_count < len(rows):
        drawn["watermark"] = ax.step(arrivals, marks, where="post", color=frame.ORANGE, linewidth=1.8, zorder=5)[0]
    if len(windows) > _MOST_WINDOWS:
        left_out.append(f"{len(windows):,} windows not drawn")
    elif len(windows):
        drawn["window, from its first\nrow until it fires"] = _draw_windows(ax, windows, arrivals, marks, trace.rows)

    frame.show_times(ax.yaxis, rows["time"].type.tz, with_date=False)
    since = [f"from {row['time']:%Y-%m-%d}" for row in trace.sample().slice(0, 1).rows()]
    ticker = frame.library("matplotlib.ticker")
    ax.xaxis.set(major_locator=ticker.MaxNLocator("auto", integer=True), major_formatter="{x:,.0f}")
    ax.set(xlabel="order of arrival", ylabel=", ".join(["event time", *since]))
    frame.legend(ax, list(drawn.values()), list(drawn))
    frame.caption(ax, f"{counted(trace.rows, 'row')}, {len(late):,} late", left_out)
    return ax


def _draw_windows(ax: Axes, windows: Any, arrivals: Any, marks: Any, last: int) -> Any:
    numpy = frame.library("numpy")
    starts, ends, opened = (windows[name].to_numpy() for name in ("window_start", "window_end", "opened"))
    # As integers, the watermarks that are missing come before all others.
    reached = numpy.searchsorted(marks.astype("int64"), ends.astype("int64") - 1)
    fired = numpy.maximum(numpy.append(arrivals, last + 1)[reached], opened)
    ax.use_sticky_edges = False
    style: dict[str, Any] = {"facecolor": (frame.BLUE, 0.1), "edgecolor": (frame.BLUE, 0.45), "linewidth": 0.8}
    return ax.bar(opened - 0.3, ends - starts, fired - opened + 0.3, starts, align="edge", **style)
