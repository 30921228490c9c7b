"""A result as lines over time."""

from typing import TYPE_CHECKING, Any

from ebbtide import _core
from ebbtide._display import is_number
from ebbtide._errors import PlanError
from ebbtide._plots import frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES = 8
_MOST_POINTS = 1_000
_STRETCHES = 250
_MOST_MARKERS = 60


def draw(
    table: _core.Table, x: str | None, y: str | None, by: str | None, given: Axes | None, *, superseded: int
) -> Axes:
    arrow, compute = frame.library("pyarrow"), frame.library("pyarrow.compute")
    x, y, keys = _choose_columns(dict(table.columns), x, y, by)
    source = arrow.table(table)
    if not by and compute.count_distinct(source[x]).as_py() == len(source) and table.columns[0][0] == "window_start":
        keys = []  # With one row a window, text after the bounds is a result and not a key.
    names = [source[key].cast("string").fill_null("null") for key in keys]
    label = compute.binary_join_element_wise(*names, ", ") if keys else arrow.repeat("", len(source))
    data = arrow.table({"x": source[x], "y": source[y].cast("float64", safe=False), "label": label})
    totals = data.group_by("label").aggregate([("y", "sum")]).sort_by([("y_sum", "descending"), ("label", "ascending")])
    labels = sorted(totals["label"][:_MOST_LINES].to_pylist())

    ax = frame.axes(given)
    handles, thinned = [], False
    for name in labels:
        line = data.filter(compute.equal(data["label"], name)).sort_by("x")
        thinned |= len(line) > _MOST_POINTS
        handles.append(_draw_line(ax, line["x"].to_numpy(), line["y"].to_numpy()))
    if arrow.types.is_integer(source[y].type) and not thinned:
        frame.show_whole_numbers(ax.yaxis)
    if arrow.types.is_timestamp(data["x"].type):
        frame.show_times(ax.xaxis, data["x"].type.tz)
    ax.set_xlabel(frame.literal(x))
    if keys and labels:
        frame.legend(ax, handles, [name[:30] for name in labels], ", ".join(keys))
    left_out = [f"the {len(labels)} largest of {len(totals):,} keys"] * (len(totals) > len(labels))
    left_out += ["last firings only"] * bool(superseded) + ["thinned to means and ranges"] * thinned
    frame.caption(ax, y, left_out)
    return ax


def _choose_columns(kinds: dict[str, str], x: str | None, y: str | None, by: str | None) -> tuple[str, str, list[str]]:
    columns = list(kinds)
    for name in filter(None, (x, y, by)):
        if name not in kinds:
            raise PlanError(f"there is no column '{name}' to plot. The columns are: {', '.join(columns)}")
    times = [name for name in columns if kinds[name].startswith(("timestamp", "date"))]
    if not (x or times):
        raise PlanError(
            f"there is no time column to plot over: name one with x=. The columns are: {', '.join(columns)}"
        )
    leading = columns[: columns.index("window_start")] if "window_start" in kinds else []
    keys = [by] if by else leading or [name for name in columns if "string" in kinds[name]]
    x = x or ("window_end" if "window_end" in kinds else times[-1])
    values = [name for name in columns if is_number(kinds[name]) and name not in (x, *keys)]
    if not (is_number(kinds[y]) if y else values):
        raise PlanError(f"y= must name a column of numbers. Those there are: {', '.join(values) or 'none'}")
    return x, y or values[0], [key for key in keys if key not in (x, y)]


def _draw_line(ax: Axes, times: Any, values: Any) -> Any:
    """A long line is drawn as the mean of each stretch, in a band from its low to its high, so that no peak is lost."""
    if len(times) <= _MOST_POINTS:
        return ax.plot(times, values, marker="o" if len(times) <= _MOST_MARKERS else "", markersize=4, linewidth=1.3)[0]
    numpy = frame.library("numpy")
    starts = numpy.linspace(0, len(times), _STRETCHES, endpoint=False, dtype=int)
    known = numpy.isfinite(values)
    counts = numpy.add.reduceat(known, starts, dtype=float)
    means = numpy.add.reduceat(numpy.where(known, values, 0), starts) / numpy.where(counts, counts, numpy.nan)
    [line] = ax.plot(times[starts], means, linewidth=1.3)
    lows, highs = numpy.fmin.reduceat(values, starts), numpy.fmax.reduceat(values, starts)
    ax.fill_between(times[starts], lows, highs, color=line.get_color(), alpha=0.18, linewidth=0.6)
    return line
