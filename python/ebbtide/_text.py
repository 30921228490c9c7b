"""Small pieces of wording, and warnings that point at the user's line."""

import os
import warnings
from datetime import datetime

_PACKAGE = (f"{__file__.rpartition(os.sep)[0]}{os.sep}",)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(time: datetime) -> str:
    in_milliseconds = time.microsecond and not time.microsecond % 1000
    return time.isoformat(" ", "milliseconds") if in_milliseconds else str(time)


def warn(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=_PACKAGE)
