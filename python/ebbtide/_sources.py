"""Where streams start."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ebbtide import _core
from ebbtide._errors import PlanError
from ebbtide._stream import Stream


class ArrowSchema(Protocol):
    """A schema of pyarrow, Polars or any other Arrow library."""

    def __arrow_c_schema__(self) -> object: ...


type Schema = ArrowSchema | Mapping[str, Any]


def stream(data: object, *, names: Sequence[str] | None = None, schema: Schema | None = None) -> Stream:
    """Make a stream of a table in memory, or of the rows that an iterable gives.

    Args:
        data: A pandas, Polars or Arrow table, a DuckDB relation, a dict of columns, or an iterable of dicts,
            dataclasses, named tuples, tuples or Arrow batches. A generator can be run only once.
        names: The names of the columns, for rows that are plain tuples.
        schema: The types of some or all columns, such as `{"uid": str, "money": float}`. Without it a list's column
            gets the type that fits all its values, and a generator's the type of its first.
    """
    return Stream(_core.stream(data, _words("names", names), schema))


def _words(option: str, words: Sequence[str] | None) -> list[str] | None:
    if isinstance(words, str):
        raise PlanError(f"{option}= takes a list, such as {words.split(',')}, not the text {words!r}")
    return None if words is None else list(words)
