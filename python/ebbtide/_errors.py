"""The exceptions and warnings that ebbtide raises, and the import of optional libraries."""

from importlib import import_module
from typing import Any


class Error(Exception):
    """The base of ebbtide's own errors. A file or network failure is an `OSError` instead."""

    __module__ = "ebbtide"


class PlanError(Error, ValueError):
    """The job is wrong whatever its rows: an unknown column, a sum of text, a negative window size."""

    __module__ = "ebbtide"


class SqlError(PlanError):
    """The text of a query or expression is wrong."""

    __module__ = "ebbtide"


class DataError(Error):
    """A row cannot be used, or a result does not fit its type."""

    __module__ = "ebbtide"


class CheckpointError(Error):
    """A checkpoint or snapshot is damaged, or belongs to another job."""

    __module__ = "ebbtide"


class LateRowsWarning(UserWarning):
    """Rows arrived after their windows had closed, and are in no result."""

    __module__ = "ebbtide"


class InputWarning(UserWarning):
    """An input keeps windows from firing, or cannot be read again from a checkpoint."""

    __module__ = "ebbtide"


def optional(module: str, extra: str) -> Any:
    """Import a library that ebbtide does not require, or name the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        library = module.partition(".")[0]
        if (error.name or "").partition(".")[0] != library:
            raise
        message = f"this needs {library}, which comes with ebbtide's extra '{extra}'. Or run: pip install {library}"
        raise ModuleNotFoundError(message, name=library) from None
