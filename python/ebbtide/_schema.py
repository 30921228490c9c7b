"""The columns of a stream or a result."""

from collections.abc import Iterator, Mapping

from ebbtide import _core


class Schema(Mapping[str, str]):
    """Column names and the names of their Arrow types. Any Arrow library takes it, as in `pyarrow.schema(schema)`.

    >>> et.stream(orders).schema
    {'time': 'timestamp[us]', 'uid': 'string', 'money': 'double'}
    """

    def __init__(self, table: _core.Table) -> None:
        self._table = table
        self._types = dict(table.columns)

    @property
    def names(self) -> list[str]:
        """The names of the columns, in order."""
        return list(self._types)

    def __getitem__(self, name: str) -> str:
        return self._types[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)

    def __repr__(self) -> str:
        return repr(self._types)

    def __arrow_c_schema__(self) -> object:
        return self._table.__arrow_c_schema__()
