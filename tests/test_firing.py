"""When windows fire: triggers, the clock, count windows and empty windows."""

from datetime import datetime, timedelta

import pytest

import ebbtide as et


def timed(stream, delay=0):
    return stream.with_event_time("t", unit="s", delay=delay)


def at(second):
    return datetime(1970, 1, 1) + timedelta(seconds=second)


def column(rows, name):
    return [row[name] for row in rows]


def test_a_processing_time_window_fires_by_the_clock_alone():
    driver = et.Driver(lambda rows: rows.with_processing_time().window_all("10s").sum("x"))
    assert driver.push([{"x": 1}, {"x": 2}]) == []
    assert driver.advance_clock("9999ms") == []
    assert driver.push({"x": 4}) == []
    assert driver.advance_clock("1ms") == [{"window_start": at(0), "window_end": at(10), "x": 7}]


def test_a_processing_time_trigger_fires_early_and_at_the_end():
    driver = et.Driver(lambda rows: timed(rows).window_all("1m").trigger(et.triggers.processing_time("5s")).count())
    driver.push({"t": 1})
    assert column(driver.advance_clock("5s"), "count") == [1]
    driver.push({"t": 2})
    assert column(driver.advance_clock("10s"), "firing") == [1, 2]
    assert column(driver.push({"t": 60}), "count") == [2]


def test_a_continuous_trigger_on_the_global_window_stops_at_the_end_of_input():
    window = timed(et.stream({"t": [1, 2, 11, 12]})).window_all(et.global_window())
    assert column(window.trigger(et.triggers.continuous("10s")).count(), "count") == [3, 4]


def test_a_purged_window_is_not_woken_for_every_interval_of_a_long_silence():
    trigger = et.triggers.purging(et.triggers.continuous("1ms"))
    window = timed(et.stream({"t": [1, 10**9]})).window_all(et.global_window()).trigger(trigger)
    assert sum(column(window.count(), "count")) == 2


@pytest.mark.parametrize(
    ("options", "sums"),
    [
        ({}, [6]),
        ({"partial": True}, [6, 9]),
        ({"every": 2}, [3, 9]),
        ({"every": 2, "partial": True}, [3, 9, 12]),
        ({"every": 5, "partial": True}, [12]),
    ],
)
def test_a_count_windows_remainder_fires_only_if_asked(options, sums):
    assert column(et.stream({"x": [1, 2, 3, 4, 5]}).count_window_all(3, **options).sum("x"), "x") == sums


def test_count_windows_and_running_results_keep_the_time_of_their_latest_row():
    keyed = timed(et.stream({"t": [5, 3, 9], "k": ["a"] * 3, "x": [1, 2, 4]})).key_by("k")
    assert list(keyed.count_window(2, partial=True).sum("x")) == [
        {"k": "a", "t": at(3), "x": 3},
        {"k": "a", "t": at(9), "x": 4},
    ]
    assert [(row["t"], row["x"]) for row in keyed.sum("x")] == [(at(5), 1), (at(3), 3), (at(9), 7)]


@pytest.mark.parametrize("delay", [None, 0])
def test_empty_windows_are_filled_only_between_a_keys_own_rows(delay):
    rows = timed(et.stream({"t": [1, 12, 35, 58], "k": ["a", "b", "a", "c"], "x": [1, 2, 3, 4]}), delay)
    filled = rows.key_by("k").window("10s").fill_empty().agg(n=et.count(), x=et.sum("x"))
    assert sorted((row["k"], row["window_start"].second, row["n"], row["x"]) for row in filled) == [
        ("a", 0, 1, 1),
        ("a", 10, 0, None),
        ("a", 20, 0, None),
        ("a", 30, 1, 3),
        ("b", 10, 1, 2),
        ("c", 50, 1, 4),
    ]
    assert column(filled.window_all("1m").count(), "count") == [6]


def test_an_absurd_gap_is_refused_rather_than_filled():
    with pytest.raises(et.DataError, match="use larger windows"):
        timed(et.stream({"t": [0, 10**9]})).window_all("1ms").fill_empty().count().collect()


def test_results_that_fire_again_cannot_be_windowed_again_unless_purged():
    window = timed(et.stream({"t": [1, 2, 3]})).window_all("10s")
    with pytest.raises(et.PlanError, match="count rows twice"):
        window.trigger(et.triggers.count(1)).count().window_all("1m").sum("count")
    purged = window.trigger(et.triggers.purging(et.triggers.count(1))).count()
    assert column(purged.window_all("1m").sum("count"), "count") == [3]


def test_results_due_before_a_bad_row_come_out_before_its_error():
    results = iter(timed(et.stream({"t": [1, 20, None, 40]})).window_all("10s").count())
    assert next(results)["window_end"] == at(10)
    with pytest.raises(et.DataError, match="row 3, column 't'"):
        next(results)


def test_a_push_with_a_bad_row_changes_nothing():
    driver = et.Driver(lambda rows: timed(rows).window_all("10s").count())
    with pytest.raises(et.DataError):
        driver.push([{"t": 1}, {"t": 50}, {"t": None}])
    driver.push({"t": 2})
    assert column(driver.finish(), "count") == [1]
