"""Rows by arrival and event time, with the watermark, the windows and the late rows."""

from typing import TYPE_CHECKING, Any

from ebbtide import _core
from ebbtide._execution import Execution
from ebbtide._plots import frame
from ebbtide._text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WINDOWS = 200
_MOST_NAMED_WINDOWS = 20
_MOST_LATE_ROWS = 1_000


def draw(grouping: _core.Grouping, given: Axes | None) -> Axes:
    arrow, numpy = frame.library("pyarrow"), frame.library("numpy")
    trace = _core.Trace(grouping)
    result = Execution(trace.plan, {}, collecting=True).collect(warn=False)
    rows, windows, late = arrow.table(trace.sample()), arrow.table(result.latest()), arrow.table(result.late)
    shown = late.take(numpy.arange(0, len(late), -(-len(late) // _MOST_LATE_ROWS))) if len(late) else late
    arrivals, times, marks = (rows[name].to_numpy() for name in ("arrival", "time", "watermark"))
    has_watermark = rows["watermark"].null_count < len(rows)
    # Drawn by event time, a long stream is one thin diagonal line. Its distance from the watermark shows the disorder.
    crowded = len(windows) > _MOST_WINDOWS or len(rows) < trace.rows
    relative = crowded and has_watermark

    ax = frame.axes(given)
    frame.show_whole_numbers(ax.xaxis)
    ax.set_xlabel("order of arrival")
    late_times = shown[trace.TIME].to_numpy() if len(late) else times[:0]
    if relative:
        late_marks = shown[trace.WATERMARK].to_numpy() if len(late) else marks[:0]
        times, late_times = _from_watermark(ax, times - marks, late_times - late_marks)
        marks = numpy.zeros(len(rows))
    else:
        frame.show_times(ax.yaxis, rows["time"].type.tz, with_date=False)
        since = [f"from {row['time']:%Y-%m-%d}" for row in trace.sample().slice(0, 1).rows()]
        ax.set_ylabel(", ".join(["event time", *since]))

    size = 28 if len(rows) <= 100 else 5
    drawn: dict[str, Any] = {"row": ax.scatter(arrivals, times, size, frame.BLUE, linewidths=0, zorder=3)}
    if len(late):
        points = shown[trace.ARRIVAL].to_numpy(), late_times
        drawn["late row"] = ax.scatter(*points, size * 2.5, frame.RED, marker="X", linewidths=0, zorder=4)
    if has_watermark:
        drawn["watermark"] = ax.step(arrivals, marks, where="post", color=frame.ORANGE, linewidth=1.8, zorder=5)[0]
    left_out = [f"{len(rows):,} rows drawn"] * (len(rows) < trace.rows)
    left_out += [f"{len(shown):,} late rows drawn"] * (len(shown) < len(late))
    if relative or len(windows) > _MOST_WINDOWS:
        left_out.append(f"{counted(len(windows), 'window')} not drawn")
    elif len(windows):
        drawn["window, until the\nwatermark passes it"] = _draw_windows(ax, windows, arrivals, marks, trace.rows)
    frame.legend(ax, list(drawn.values()), list(drawn))
    frame.caption(ax, f"{counted(trace.rows, 'row')}, {len(late):,} late", left_out)
    return ax


def _from_watermark(ax: Axes, *distances: Any) -> list[Any]:
    """The distances as numbers, in a unit that the axis then names."""
    numpy = frame.library("numpy")
    seconds = [each / numpy.timedelta64(1, "s") for each in distances]
    length, unit = frame.unit_for(numpy.nanmax(abs(numpy.concatenate(seconds))))
    ax.set_ylabel(f"{unit} ahead of the watermark")
    return [each / length for each in seconds]


def _draw_windows(ax: Axes, windows: Any, arrivals: Any, marks: Any, last: int) -> Any:
    numpy = frame.library("numpy")
    starts, ends, opened = (windows[name].to_numpy() for name in ("window_start", "window_end", "opened"))
    # As integers, the watermarks that are missing come before all others.
    reached = numpy.searchsorted(marks.astype("int64"), ends.astype("int64") - 1)
    fired = numpy.maximum(numpy.append(arrivals, last + 1)[reached], opened)
    keys = windows.select(range(windows.column_names.index("window_start")))
    if keys.num_columns and len(windows) <= _MOST_NAMED_WINDOWS:
        for key, corner in zip(keys.to_pylist(), zip(opened - 0.3, ends, strict=True), strict=True):
            name = frame.literal(", ".join(map(str, key.values()))[:30])
            ax.annotate(name, corner, xytext=(3, -3), textcoords="offset points", va="top", fontsize="small")
    ax.use_sticky_edges = False
    style: dict[str, Any] = {"facecolor": (frame.BLUE, 0.1), "edgecolor": (frame.BLUE, 0.45), "linewidth": 0.8}
    return ax.bar(opened - 0.3, ends - starts, fired - opened + 0.3, starts, align="edge", **style)
