"""Event-time windows for Python, on a Rust core."""

from ebbtide._core import __version__
from ebbtide._errors import CheckpointError, DataError, Error, LateRowsWarning, PlanError, SqlError, WatermarkWarning
from ebbtide._sources import stream
from ebbtide._stream import Stream

__all__ = [
    "CheckpointError",
    "DataError",
    "Error",
    "LateRowsWarning",
    "PlanError",
    "SqlError",
    "Stream",
    "WatermarkWarning",
    "__version__",
    "stream",
]
