"""ebbtide against the answers that Apache Flink gave; tests/conformance/README.md has the format."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import ebbtide as et

FILES = sorted(Path(__file__).with_name("conformance").glob("*.jsonl"))
CASES = [json.loads(line) for file in FILES for line in file.read_text().splitlines()]
ANSWERED = [case for case in CASES if "error" not in case["expected"]]
COLUMNS = pa.schema({"time": "int64", "uid": "string", "pid": "string", "money": "double", "qty": "int64"})
FLINK_TYPES = {
    "int32": "INT",
    "int64": "BIGINT",
    "double": "DOUBLE",
    "bool": "BOOLEAN",
    "timestamp[ms]": "TIMESTAMP(3)",
}
MS = timedelta(milliseconds=1)

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["id"])


def input_of(case, field="rows"):
    table = pa.Table.from_pylist([dict(zip(COLUMNS.names, row, strict=True)) for row in case[field]], COLUMNS)
    return table.append_column("index", pa.array(range(len(table)), "int64")) if case["kind"] == "api" else table


def group(case, stream):
    keyed = stream.key_by(*case["key"]) if case["key"] else None
    match case["window"]:
        case None:
            return keyed
        case {"type": "count", "size": size} as window:
            return (keyed.count_window if keyed else stream.count_window_all)(size, every=window.get("slide"))
        case {"type": "session", "gap_ms": gap}:
            assigner = et.session(gap * MS)
        case {"type": "sliding", "size_ms": size, "slide_ms": slide, "offset_ms": offset}:
            assigner = et.sliding(size * MS, every=slide * MS, offset=offset * MS)
        case {"type": "tumbling", "size_ms": size, "offset_ms": offset}:
            assigner = et.tumbling(size * MS, offset=offset * MS)
    windowed = keyed.window(assigner) if keyed else stream.window_all(assigner)
    if lateness := case.get("allowed_lateness_ms"):
        windowed = windowed.allowed_lateness(lateness * MS)
    if rule := case.get("trigger"):
        trigger = et.triggers.count(rule["n"]) if "n" in rule else et.triggers.continuous(rule["interval_ms"] * MS)
        windowed = windowed.trigger(et.triggers.purging(trigger) if rule.get("purging") else trigger)
    if rule := case.get("evictor"):
        windowed = windowed.evictor(
            et.evictors.count(rule["n"]) if "n" in rule else et.evictors.time(rule["size_ms"] * MS)
        )
    return windowed


def job_of(case):
    delay, strict = case["watermark"]["delay_ms"] * MS, case["watermark"]["style"] == "exact"

    def timed(stream):
        return stream.with_event_time("time", unit="ms", name="etime", delay=delay, strict=strict)

    def job(orders):
        if case["kind"] == "sql":
            others = {"t_clicks": timed(et.stream(input_of(case, "rows2")))} if "rows2" in case else {}
            return et.sql(case["sql"], t_orders=timed(orders), **others)
        grouped, function = group(case, timed(orders)), case["agg"]["fn"]
        return grouped.count() if function == "count" else getattr(grouped, function)(case["agg"]["column"])

    return job


def comparable(rows):
    """Rows in a fixed order, with times in ms and floats to ten digits."""

    def plain(value):
        if isinstance(value, datetime):
            return (value - datetime(1970, 1, 1)) // MS
        return float(f"{value:.10g}") + 0.0 if isinstance(value, int | float) and abs(value) < 1e10 else value

    return sorted(([plain(plain(value)) for value in row] for row in rows), key=repr)


def answered(case, rows):
    columns = case["expected"]["columns"]
    if case["kind"] == "api":
        value = {"count": "count", "min_by": "index", "max_by": "index"}.get(case["agg"]["fn"], case["agg"]["column"])
        columns = [*columns[:-1], value]
    return comparable([row[name] for name in columns] for row in rows)


def flink_firings(case):
    """Flink's results by the number of rows read when they fired, in order."""
    firings, expected = defaultdict(list), case["expected"]
    for moment, row in zip(expected.get("fired_after", [None] * len(expected["rows"])), expected["rows"], strict=True):
        firings[moment].append(row)
    return firings


@each(ANSWERED)
@pytest.mark.parametrize("batch_rows", [1000, 3], ids=["batch", "chunks"])
def test_collect_gives_flinks_answer(case, batch_rows):
    table = input_of(case)
    result = job_of(case)(et.stream(pa.Table.from_batches(table.to_batches(batch_rows), table.schema))).collect()

    rows = iter(result)
    assert len(result) == len(case["expected"]["rows"])
    for together in flink_firings(case).values():
        assert answered(case, [next(rows) for _ in together]) == comparable(together)
    if case["kind"] == "api":
        assert [row["index"] for row in result.late] == case["expected"]["late"]
    else:
        types = ["STRING" if "string" in kind else FLINK_TYPES[kind] for kind in result.schema.values()]
        assert result.schema.names == case["expected"]["columns"]
        assert types == ["STRING" if kind.startswith("CHAR") else kind.split()[0] for kind in case["expected"]["types"]]


@each([case for case in ANSWERED if "rows2" not in case])
@pytest.mark.parametrize("restore", [False, True], ids=["step", "restore"])
def test_each_row_fires_what_it_fires_in_flink(case, restore):
    table, job, firings = input_of(case), job_of(case), flink_firings(case)
    driver = et.Driver(job, schema=table.schema)
    for moment, row in enumerate(table.to_pylist(), start=1):
        assert answered(case, driver.push(row)) == comparable(firings[moment]), f"after row {moment}"
        if restore:
            driver = et.Driver(job, schema=table.schema, snapshot=driver.snapshot())
    assert answered(case, driver.finish()) == comparable(firings[None])


@each([case for case in CASES if "error" in case["expected"]])
def test_what_flink_refuses_is_refused(case):
    with pytest.raises(et.Error):
        job_of(case)(et.stream(input_of(case))).collect()
