"""Where streams start."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Protocol

from ebbtide import _core
from ebbtide._errors import PlanError
from ebbtide._recipe import recorded
from ebbtide._stream import Stream
from ebbtide._types import Path

__tracebackhide__ = True


class ArrowSchema(Protocol):
    """A schema of pyarrow, Polars or any other Arrow library."""

    def __arrow_c_schema__(self) -> object: ...


type Types = ArrowSchema | Mapping[str, Any]
type Paths = Path | Iterable[Path]
type Format = Literal["csv", "jsonl", "text"]


@recorded
def stream(data: object, *, names: Sequence[str] | None = None, schema: Types | None = None) -> Stream:
    """Make a stream of a table in memory, or of the rows that an iterable gives.

    Args:
        data: A pandas, Polars or Arrow table, a DuckDB relation, a dict of columns, or an iterable of dicts,
            dataclasses, named tuples, tuples or Arrow batches. A generator can be run only once.
        names: The names of the columns, for rows that are plain tuples.
        schema: The types of some or all columns, such as `{"uid": str, "money": float}`. Without it a list's column
            gets the type that fits all its values, and a generator's the type of its first.

    >>> et.stream([("ann", 5), ("bob", 2.5)], names=["uid", "money"]).collect().to_list()
    [{'uid': 'ann', 'money': 5.0}, {'uid': 'bob', 'money': 2.5}]
    """
    return Stream(_core.stream(data, _names(names), schema))


def read_csv(
    paths: Paths,
    *,
    names: Sequence[str] | None = None,
    schema: Types | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    null_values: Sequence[str] | None = None,
    encoding: str = "utf-8",
    follow: bool = False,
) -> Stream:
    r"""Read CSV files. The delimiter, the header and the columns' types are found from the files.

    Args:
        paths: A file, a folder, a pattern such as `"logs/*.csv.gz"`, or a list of them. Files are read in sorted order.
        names: The names of the columns, for files with no header.
        schema: The types of some or all columns, such as `{"zip": str}`.
        delimiter: The character between cells, if it is not a comma, semicolon, tab or bar.
        decimal: The character that starts a fraction. It settles what `1,234` means.
        null_values: The words that mean a missing number or time, in place of `NA`, `N/A` and `null`.
        encoding: How the text is stored, such as `"cp1252"`.
        follow: Whether to wait for more lines at the end, as `tail -F` does. The stream is then live.

    >>> from pathlib import Path
    >>> _ = Path("orders.csv").write_text("uid;money\n007;2,5\n7;NA\n")
    >>> et.read_csv("orders.csv").collect().to_list()
    [{'uid': '007', 'money': 2.5}, {'uid': '7', 'money': None}]
    """
    nulls = _words("null_values", null_values)
    return _text_files(_paths(paths), follow, "csv", _names(names), schema, nulls, delimiter, decimal, encoding)


def read_jsonl(
    paths: Paths, *, schema: Types | None = None, null_values: Sequence[str] | None = None, follow: bool = False
) -> Stream:
    """Read files that hold one JSON object on each line. Each key is a column; the arguments are as for `read_csv`.

    >>> _ = et.stream(orders).write_jsonl("orders.jsonl")
    >>> et.read_jsonl("orders.jsonl").filter("money > 5").print()
    +I[2025-01-01T09:00:18, bob, 6.0]
    """
    return _text_files(_paths(paths), follow, "jsonl", None, schema, _words("null_values", null_values))


def read_parquet(paths: Paths) -> Stream:
    """Read Parquet files, decoding only the columns that the job uses. `paths` is as for `read_csv`.

    Folders such as `day=2025-01-01` become columns. A column that a file lacks is null in its rows.

    >>> _ = et.stream(orders).write_parquet("orders.parquet")
    >>> et.read_parquet("orders.parquet").window_all("1m").sum("money").print()
    +I[2025-01-01T09:00, 2025-01-01T09:01, 20.0]
    """
    return _parquet_files(_paths(paths))


def read_socket(
    host: str,
    port: int,
    *,
    names: Sequence[str] | None = None,
    schema: Types | None = None,
    format: Format = "csv",
    null_values: Sequence[str] | None = None,
) -> Stream:
    """Read lines from a TCP server, such as `nc -lk 8888`, until it closes the connection. The stream is live.

    Args:
        host: The server's name or address. Each run connects anew.
        port: The server's port.
        names: The names of the CSV columns. Without them, the first line is a header.
        schema: The types of some or all columns. Otherwise keys are text, epoch times are whole numbers, and other
            numbers are floats.
        format: `"csv"`, `"jsonl"`, or `"text"` for one column called `line`.
        null_values: The words that mean a missing number or time.

    Nothing connects until the stream is run, as by `totals.print()`.

    >>> feed = et.read_socket("localhost", 8888, names=["time", "uid", "money"])
    >>> totals = feed.with_event_time("time", unit="ms", delay="5s").key_by("uid").window("10s").sum("money")
    >>> totals.schema.names
    ['uid', 'window_start', 'window_end', 'money']
    """
    if not isinstance(port, int) or not 0 < port < 65536:
        raise PlanError(f"port must be a whole number from 1 to 65535, got {port!r}")
    text = _core.Text(format, _names(names), schema, _words("null_values", null_values))
    return Stream(_core.read_socket(host, port, text))


def read_kafka(
    brokers: str | list[str],
    topic: str,
    *,
    names: Sequence[str] | None = None,
    schema: Types | None = None,
    format: Format = "jsonl",
    start: Literal["earliest", "latest"] = "earliest",
    until: Literal["latest"] | None = None,
    config: Mapping[str, Any] | None = None,
) -> Stream:
    """Read a Kafka topic, a row from each message. Each partition has a watermark of its own.

    Args:
        brokers: Such as `"localhost:9092"`.
        topic: Every partition of it is read, those added later included.
        names: The names of the columns of CSV messages. The default is those of `schema`.
        schema: The types of some or all columns, as for `read_socket`.
        format: `"jsonl"` for a JSON object, `"csv"` for a line of CSV, or `"text"` for one column called `line`.
        start: Where to begin when there is no checkpoint.
        until: With `"latest"` the stream ends where the topic ended when the run began. Otherwise it is live.
        config: Settings of confluent-kafka, such as those for TLS and SASL.

    Nothing connects until the stream is run, as by `totals.write_kafka("localhost:9092", "totals")`.

    >>> feed = et.read_kafka("localhost:9092", "orders", schema={"time": int, "uid": str, "money": float})
    >>> timed = feed.with_event_time("time", unit="ms", delay="5s", idle="1m")
    >>> totals = timed.key_by("uid").window("10s").sum("money")
    """
    from ebbtide._kafka import Cluster, Subscription

    if start not in ("earliest", "latest") or until not in ("latest", None):
        raise PlanError(
            f"start must be 'earliest' or 'latest', and until 'latest' or None, got {start!r} and {until!r}"
        )
    if format == "csv" and not (names := names or _named_in(schema)):
        raise PlanError("messages have no header, so format='csv' needs names=[...]")
    cluster = Cluster(brokers, topic, config)
    call = f"read_kafka({topic!r}, format={format!r}, start={start!r}, until={until!r})"
    text = _core.Text(format, _names(names), schema, None)
    return Stream(_core.read_kafka(partial(Subscription, cluster, start), cluster.name, call, text, bool(until)))


def _named_in(schema: Types | None) -> list[str]:
    return list(schema if isinstance(schema, Mapping) else getattr(schema, "names", ()))


@recorded
def _text_files(paths: list[str], follow: bool, *options: Any) -> Stream:
    return Stream(_core.read_text(paths, _core.Text(*options), follow))


@recorded
def _parquet_files(paths: list[str]) -> Stream:
    return Stream(_core.read_parquet(paths))


def _paths(paths: Paths) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    if hasattr(paths, "read"):
        raise PlanError("a stream is read afresh by each run, so it takes a path, not an open file")
    return [os.path.expanduser(path) for path in listed]


def _names(names: Sequence[str] | None) -> list[str] | None:
    listed = _words("names", names)
    if listed is not None and (not listed or len(set(listed)) < len(listed)):
        raise PlanError(f"names= takes a different name for each column, got {listed}")
    return listed


def _words(option: str, words: Sequence[str] | None) -> list[str] | None:
    if isinstance(words, str):
        raise PlanError(f"{option}= takes a list, such as {words.split(',')}, not the text {words!r}")
    return None if words is None else list(words)
