"""Keys of every type, few and many, on the paths that only large inputs take."""

import math
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import ebbtide as et

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")

TEXT = ["", "\0", "a", "a\0", "seven77", "seven777", "seven778", "seven77\0", "é" * 20]
ASCENDING = [
    *(pa.array(TEXT[:6] + TEXT[8:], kind) for kind in (pa.string(), pa.large_string())),
    pa.array(sorted(TEXT)),
    pa.array(sorted(text.encode() for text in TEXT)),
    pa.array([-(2**63), -1, 0, 2**63 - 1]),
    pa.array([0, 1, 2**63, 2**64 - 1], pa.uint64()),
    pa.array([-128, 0, 127], pa.int8()),
    pa.array([-math.inf, -1.5, 0.0, 2.5], pa.float32()),
    pa.array([False, True]),
    pa.array([date(1960, 1, 1), date(2024, 2, 29)]),
    pa.array([datetime(1960, 1, 1), datetime(2024, 2, 29)], pa.timestamp("us", "Asia/Kolkata")),
    pa.array([Decimal("-1.50"), Decimal("10.25")]),
]


def counts(keys, *more):
    columns = {f"k{index}": column for index, column in enumerate([keys, *more])}
    table = pa.table({"ts": pa.array([0] * len(keys), pa.timestamp("ms")), **columns})
    return et.stream(table).with_event_time("ts").key_by(*columns).window("1s").count().collect().to_arrow()


@pytest.mark.parametrize("values", ASCENDING, ids=lambda values: str(values.type))
@pytest.mark.parametrize("form", ["plain", "dictionary", "composite"])
def test_keys_come_back_unchanged_and_sorted_with_null_last(values, form):
    picks = [None, *reversed(range(len(values))), None, *range(len(values))]
    keys = values.take(pa.array(picks, pa.int32()))
    result = counts(keys.dictionary_encode() if form == "dictionary" else keys, *[keys] * (form == "composite"))
    assert result["k0"].type == values.type
    assert result["k0"].to_pylist() == [*values.to_pylist(), None]
    assert result["count"].to_pylist() == [2] * (len(values) + 1)


@pytest.mark.parametrize("values", ASCENDING, ids=lambda values: str(values.type))
def test_composite_keys_that_repeat_are_counted_as_a_counter_does(values):
    rng, nullable = np.random.default_rng(1), pa.concat_arrays([values, pa.nulls(1, values.type)])
    first, second = (nullable.take(rng.integers(0, len(nullable), 20_000)) for _ in range(2))
    columns = [first, second.dictionary_encode(), pa.array(rng.random(20_000) < 0.5)]
    expected = Counter(zip(*(column.to_pylist() for column in columns), strict=True))
    result = counts(*columns).to_pylist()
    assert len(result) == len(expected)
    assert {(row["k0"], row["k1"], row["k2"]): row["count"] for row in result} == expected


def test_a_nested_key_may_hold_a_dictionary():
    words = pa.array(["b", "a", "b", None]).dictionary_encode()
    for keys in (pa.StructArray.from_arrays([words], ["word"]), pa.ListArray.from_arrays(range(5), words)):
        result = counts(keys)
        assert result["k0"].to_pylist() == [keys[at].as_py() for at in (1, 0, 3)]
        assert result["count"].to_pylist() == [1, 2, 1]


def test_string_views_are_keys():
    result = counts(pa.array([*TEXT, None, *TEXT], pa.string_view()))
    assert result["k0"].to_pylist() == [*sorted(TEXT), None]
    assert result["count"].to_pylist() == [2] * len(TEXT) + [1]


def test_both_zeros_are_one_key_and_so_is_every_nan():
    assert counts(pa.array([0.0, -0.0, math.nan, -math.nan, math.nan]))["count"].to_pylist() == [2, 3]


def traffic(keys, rows=150_000):
    """Disorderly rows whose keys drift, so that ids are recycled as well."""
    rng = np.random.default_rng(keys)
    arrival = np.arange(rows)
    ids = rng.integers(0, keys, rows) + arrival // 20 * (keys > 100)
    names = np.array([f"u{n}" if n % 3 else f"a rather long name {n}" for n in range(ids.max() + 1)], object)
    times = arrival // 10 - (rng.exponential(150, rows) * (rng.random(rows) < 0.2)).astype(int)
    columns = {"key": pa.array(names[ids], mask=ids % 50 == 7), "value": rng.integers(-99, 99, rows)}
    return pa.table({"ts": pa.array(times, pa.timestamp("ms")), **columns})


JOBS = {
    "tumbling": lambda keyed: keyed.window("700ms"),
    "tiny": lambda keyed: keyed.window("1ms"),
    "tiny_lateness": lambda keyed: keyed.window("1ms").allowed_lateness("150ms"),
    "sliding": lambda keyed: keyed.window(et.sliding("1s", every="300ms")),
    "gaps": lambda keyed: keyed.window(et.sliding("100ms", every="300ms")),
    "lateness": lambda keyed: keyed.window(et.sliding("400ms", every="200ms")).allowed_lateness("150ms"),
    "session": lambda keyed: keyed.window(et.session("20ms")).allowed_lateness("50ms"),
    "continuous": lambda keyed: keyed.window("1s").trigger(et.triggers.continuous("400ms")),
    "count": lambda keyed: keyed.count_window(3),
}


@pytest.mark.parametrize("keys", [40, 30_000])
@pytest.mark.parametrize("job", JOBS)
def test_large_batches_on_many_threads_give_what_small_ones_give(job, keys):
    table = traffic(keys)

    def run(data, threads):
        stream = et.stream(data).with_event_time("ts", delay="100ms").filter("value <> 5")
        windowed = JOBS[job](stream.key_by("key"))
        result = windowed.agg(total=et.sum("value"), last=et.last("value")).collect(threads=threads)
        rows = result.to_arrow()
        ends = rows["ts" if job == "count" else "window_end"]
        return ends, rows.sort_by([(name, "ascending") for name in rows.column_names]), result.late.to_arrow()

    expected = run(pa.Table.from_batches(table.to_batches(3_000)), threads=1)
    assert len(expected[1]) > 500
    for threads in (1, 3):
        assert run(table, threads) == expected


@pytest.mark.parametrize("keys", [40, 30_000])
@pytest.mark.parametrize("order", ["key", "value"])
def test_a_frame_in_any_order_gives_the_group_by(order, keys):
    table = traffic(keys).sort_by(order)
    result = et.stream(table).key_by("key").window("500ms").count().collect(threads=2).to_arrow()
    starts = table["ts"].cast("int64").to_numpy() // 500 * 500
    groups = zip(result["key"].to_pylist(), result["window_start"].cast("int64").to_pylist(), strict=True)
    expected = Counter(zip(table["key"].to_pylist(), starts.tolist(), strict=True))
    assert dict(zip(groups, result["count"].to_pylist(), strict=True)) == expected
    assert len(result) == len(expected)


def test_many_keys_come_in_the_same_order_every_run():
    totals = et.stream(traffic(30_000)).with_event_time("ts", delay="1s").key_by("key").window("5s").count()
    assert totals.collect(threads=3).to_arrow() == totals.collect(threads=3).to_arrow()


def test_many_keys_are_sorted_when_a_later_step_depends_on_their_order():
    totals = et.stream(traffic(30_000)).filter("key IS NOT NULL").key_by("key").window("1h").count()
    listed = totals.window_all("1h").agg(keys=et.collect_list("key")).collect(threads=3).to_list()[-1]["keys"]
    assert len(listed) > 1024
    assert listed == sorted(listed)
