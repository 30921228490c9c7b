"""The look that all the pictures share."""

from typing import TYPE_CHECKING, Any

from ebbtide._errors import optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, ORANGE, RED, GREY = "#2a6fb0", "#e08a1e", "#d1342f", "#7b8794"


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
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, clock, show_offset=with_date))


def literal(text: str) -> str:
    """Text that matplotlib will not take for a formula."""
    return text.replace("$", r"\$")
