"""What a Polars frame needs before it can be read as Arrow."""

from typing import Any

import polars as pl


def portable(data: Any) -> Any:
    """`data` without the types that Polars exports in a form of its own. A column of no type becomes text."""
    frame = data.to_frame() if isinstance(data, pl.Series) else data
    if not isinstance(frame, pl.DataFrame):
        return data
    casts = pl.Schema({name: _standard(kind) for name, kind in frame.schema.items() if _standard(kind) != kind})
    return frame.cast(casts) if casts else frame


def _standard(kind: Any) -> Any:
    match kind:
        case pl.Null():
            return pl.String()
        case pl.Int128() | pl.UInt128():
            return pl.Decimal(38, 0)
        case pl.List():
            return pl.List(_standard(kind.inner))
        case pl.Array():
            return pl.Array(_standard(kind.inner), kind.size)
        case pl.Struct():
            return pl.Struct({field.name: _standard(field.dtype) for field in kind.fields})
    return kind
