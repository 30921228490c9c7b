"""The kinds of value that several parts of the interface take or give."""

from collections.abc import Callable
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, TypedDict

type Path = str | PathLike[str]
type Engine = Literal["local", "ray"]
type Row = dict[str, Any]
type Duration = str | timedelta | Literal[0]


class RunOptions(TypedDict, total=False):
    """The keywords of every call that runs a stream.

    Attributes:
        threads: How many cores to use. The default is all of them.
        progress: Whether to show a progress bar. By default a long run shows one in a terminal or a notebook.
        on_bad_row: `"raise"` (the default), `"skip"`, or a function that is given each bad row's description.
    """

    threads: int | None
    progress: bool | None
    on_bad_row: OnBadRow


class WriteOptions(RunOptions, total=False):
    """The further keywords of the writers and `print`.

    Attributes:
        checkpoint: A folder in which the job saves its state. Run again with the same folder, it carries on from there.
        checkpoint_every: The time from one checkpoint to the next. The default is 10 s.
    """

    checkpoint: Path | None
    checkpoint_every: Duration


type OnBadRow = Literal["raise", "skip"] | Callable[[Row], object]
