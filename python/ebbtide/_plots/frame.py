"""The look that all the pictures share."""

from typing import TYPE_CHECKING, Any

from ebbtide._errors import optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, ORANGE, RED, GREY = "#2a6fb0", "#e08a1e", "#d1342f", "#7b8794"
_UNITS = ((86_400, "days"), (3_600, "hours"), (60, "minutes"), (1, "seconds"))


def library(name: str) -> Any:
    return optional(name, "notebook")


def axes(given: Axes | None) -> Axes:
    ax: Axes = given or library("matplotlib.pyplot").subplots(figsize=(9, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.2)
    ax.set_axisbelow(True)
    return ax


def caption(ax: Axes, title: str, left_out: list[str]) -> None:
    ax.set_title(literal(title), loc="left", fontsize="medium")
    ax.set_title("; ".join(left_out), loc="right", fontsize="small", color=GREY)


def legend(ax: Axes, handles: list[Any], labels: list[str], title: str | None = None) -> None:
    texts = [literal(label) for label in labels]
    ax.legend(handles, texts, title=title and literal(title), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def show_times(axis: Axis, zone: str | None, *, with_date: bool = True) -> None:
    """Label an axis of instants by the clock of `zone`."""
    dates, lib = library("matplotlib.dates"), library("pyarrow.lib")
    clock = lib.string_to_tzinfo(zone or "UTC")
    locator = dates.AutoDateLocator(clock)
    axis.set_major_locator(locator)
    labels = dates.ConciseDateFormatter(locator, clock, show_offset=with_date)
    # Its last entries are for ticks that are seconds apart, which it would label "30", with no hour or minute.
    labels.formats[-1] = labels.zero_formats[-1] = "%H:%M:%S.%f"
    labels.offset_formats[-3:] = ["%Y-%m-%d"] * 3
    axis.set_major_formatter(labels)


def show_whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(
        library("matplotlib.ticker").MaxNLocator(7, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )
    axis.set_major_formatter("{x:,.0f}")


def unit_for(seconds: float) -> tuple[float, str]:
    """The length in seconds, and the name, of a unit in which to show durations up to `seconds`."""
    return next((pair for pair in _UNITS if seconds >= 3 * pair[0]), (0.001, "milliseconds"))


def literal(text: str) -> str:
    """Text that matplotlib will not take for a formula."""
    return text.replace("$", r"\$")
