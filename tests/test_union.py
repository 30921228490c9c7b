"""Several inputs under one watermark."""

import random
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

import ebbtide as et

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")


def timed(stream, delay=0):
    return stream.with_event_time("t", unit="ms", delay=timedelta(milliseconds=delay))


def test_bounded_inputs_are_read_from_the_lowest_watermark_the_first_on_a_tie():
    rng = random.Random(5)
    for _ in range(30):
        inputs = [[n + rng.randint(-9, 9) for n in range(rng.randint(1, 40))] for _ in range(3)]
        order, places, marks = [], [0] * 3, [float("-inf")] * 3
        while open_inputs := [index for index in range(3) if places[index] < len(inputs[index])]:
            index = min(open_inputs, key=marks.__getitem__)
            order.append((index, places[index]))
            marks[index] = max(marks[index], inputs[index][places[index]])
            places[index] += 1
        tables = [
            pa.table({"t": times, "input": [index] * len(times), "place": range(len(times))})
            for index, times in enumerate(inputs)
        ]
        for size in (1, 7, 100):
            first, *others = (timed(et.stream(iter(table.to_batches(size)))) for table in tables)
            assert [(row["input"], row["place"]) for row in first.union(*others)] == order


def test_large_inputs_merge_the_same_on_any_number_of_threads():
    halves = [pa.table({"t": range(start, 1_500_000, 2)}) for start in (0, 1)]
    counts = timed(et.stream(halves[0])).union(timed(et.stream(halves[1]))).window_all("100s").count()
    for threads in (1, 3):
        assert [row["count"] for row in counts.collect(threads=threads)] == [100_000] * 15


def test_the_slowest_input_holds_the_watermark():
    driver = et.Driver(lambda a, b: timed(a).union(timed(b)).window_all("10ms").count())
    assert driver.push(a=[{"t": 1}, {"t": 50}]) == []
    assert driver.push(b={"t": 5}) == []
    assert driver.status().held_back_by == "b"
    assert [row["count"] for row in driver.push(b={"t": 10})] == [2]


def test_columns_match_by_name_and_widen():
    whole = et.stream(pa.table({"t": pa.array([1], pa.timestamp("ms")), "x": [1]}))
    fine = et.stream(pa.table({"x": [2.5], "t": pa.array([1500], pa.timestamp("us"))}))
    union = whole.with_event_time("t", delay=0).union(fine.with_event_time("t", delay=0))
    assert union.window_all("1s").agg(x=et.sum("x"), t=et.max("t")).select("x", "t").collect().to_list() == [
        {"x": 3.5, "t": datetime(1970, 1, 1, microsecond=1500)}
    ]


def test_an_input_with_no_rows_and_so_no_columns_changes_nothing():
    assert list(et.stream(iter([])).union(et.stream([{"x": 1}]))) == [{"x": 1}]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (et.stream([{"t": 1, "y": 1}]), "only some streams of this union have the column"),
        (et.stream([{"t": 1, "x": "one"}]), "CAST one of them"),
        (timed(et.stream([{"t": 1, "x": 1}])), "CAST one of them|have a time"),
    ],
)
def test_streams_that_do_not_match_are_refused(other, message):
    with pytest.raises(et.PlanError, match=message):
        et.stream([{"t": 1, "x": 1}]).union(other)


def test_a_window_sees_the_watermark_that_fired_it_though_that_row_is_gone():
    left, right = (timed(et.stream({"t": times, "keep": [True, False, True]})) for times in ([1, 12, 30], [2, 15, 40]))
    windows = left.filter("keep").union(right.filter("keep")).window_all("10ms")
    first = windows.process(lambda key, context, rows: [context.watermark]).collect().to_list()[0]
    assert first["value"] == datetime(1970, 1, 1) + timedelta(milliseconds=11)


@pytest.mark.parametrize("window", ["20ms", et.sliding("40ms", every="10ms"), et.session("3ms")])
def test_a_window_gives_the_same_when_rows_ahead_of_the_watermark_skip_the_merge(window):
    rng = random.Random(6)

    def table(rows, stragglers):
        times = [n * 2 - (rng.randrange(90) if rng.random() < stragglers else rng.randrange(4)) for n in range(rows)]
        return pa.Table.from_batches(pa.table({"t": times, "k": [n % 3 for n in range(rows)]}).to_batches(2500))

    for stragglers in (0, 0.0003, 0.1):
        union = timed(et.stream(table(9000, stragglers)), 5).union(timed(et.stream(table(7000, stragglers)), 3))
        quick, merged = (rows.key_by("k").window(window).count().collect() for rows in (union, union.map(dict)))
        assert (quick.to_list(), quick.late.to_list()) == (merged.to_list(), merged.late.to_list())
