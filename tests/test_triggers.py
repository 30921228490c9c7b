"""Triggers written in Python."""

from datetime import UTC, datetime, timedelta
from time import sleep
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import ebbtide as et
from ebbtide import Verdict

EPOCH, SECOND = datetime(1970, 1, 1), timedelta(seconds=1)


def driver_of(trigger, window="1m", **options):
    def job(rows):
        windows = rows.with_event_time("t", unit="s", delay=0, **options).key_by("k").window(window)
        return windows.trigger(trigger).count()

    return job, et.Driver(job)


def push(driver, *times, key="a"):
    return counts(driver.push([{"t": time, "k": key} for time in times]))


def counts(rows):
    return [row["count"] for row in rows]


class EveryThird(et.Trigger):
    def on_element(self, row, time, window, context):
        context.state["seen"] = seen = context.state.get("seen", 0) + 1
        return Verdict.CONTINUE if seen % 3 else Verdict.FIRE

    def on_merge(self, window, context):
        context.state["seen"] = sum(state["seen"] for state in context.merged_states)


class Quiet(et.Trigger):
    """Fires when five seconds pass with no row."""

    def on_element(self, row, time, window, context):
        if "due" in context.state:
            context.delete_processing_time_timer(context.state["due"])
        context.state["due"] = context.processing_time + 5 * SECOND
        context.register_processing_time_timer(context.state["due"])
        return Verdict.CONTINUE

    def on_processing_time(self, time, window, context):
        return Verdict.FIRE_AND_PURGE


class Ticking(et.Trigger):
    """Fires every ten seconds after a window's first row."""

    def on_element(self, row, time, window, context):
        if context.state.setdefault("first", time) == time:
            context.register_event_time_timer(time + 10 * SECOND)
        return Verdict.CONTINUE

    def on_event_time(self, time, window, context):
        context.register_event_time_timer(time + 10 * SECOND)
        return Verdict.FIRE


def test_state_belongs_to_one_key_and_window():
    _, driver = driver_of(EveryThird())
    assert [push(driver, 1, 2), push(driver, 3, key="b"), push(driver, 4), push(driver, 5, 6, 61)] == [[], [], [3], []]
    assert driver.finish() == []


def test_sessions_merge_their_states():
    def job(rows):
        return rows.with_event_time("t", unit="s").key_by("k").window(et.session("5s")).trigger(EveryThird()).count()

    assert push(et.Driver(job), 0, 8, 4, 9, 10, 11) == [3, 6]


def test_a_trigger_with_no_on_merge_is_refused_for_sessions():
    with pytest.raises(et.PlanError, match="on_merge"):
        et.stream([{"t": EPOCH}]).window_all(et.session("5s")).trigger(et.triggers.purging(Quiet()))


def test_a_deleted_timer_does_not_fire_and_others_survive_a_snapshot():
    job, driver = driver_of(Quiet())
    assert [push(driver, 1), driver.advance_clock("3s"), push(driver, 2), driver.advance_clock("3s")] == [[]] * 4
    driver = et.Driver(job, snapshot=driver.snapshot())
    assert counts(driver.advance_clock("2s")) == [2]
    assert (push(driver, 3), counts(driver.advance_clock("5s"))) == ([], [1])


def test_timers_fire_in_order_up_to_the_one_that_expires_their_window():
    _, driver = driver_of(Ticking())
    assert (push(driver, 1, 1), push(driver, 25), counts(driver.finish())) == ([], [3, 3], [3, 3, 3, 3])


def test_a_timer_that_sets_the_next_stops_at_the_end_of_input():
    _, driver = driver_of(Ticking(), et.global_window())
    assert (push(driver, 1), counts(driver.finish())) == ([], [1])


def test_purge_drops_the_rows_without_a_result():
    class Resets(et.Trigger):
        def on_element(self, row, time, window, context):
            return {0: Verdict.PURGE, 1: Verdict.FIRE}.get(time.second % 10, Verdict.CONTINUE)

    assert push(driver_of(Resets())[1], 2, 3, 10, 11, 12, 21) == [1, 3]


def test_times_are_in_the_zone_of_the_stream():
    seen = []

    class Looks(et.Trigger):
        def on_element(self, row, time, window, context):
            seen.extend([time, window.start, context.watermark])
            return Verdict.CONTINUE

    push(driver_of(Looks(), "1d", tz="Asia/Tokyo")[1], 0)
    tokyo = ZoneInfo("Asia/Tokyo")
    assert seen == [EPOCH.replace(tzinfo=UTC), EPOCH.replace(tzinfo=tokyo), datetime.min.replace(tzinfo=UTC)]
    assert seen[0].tzinfo == tokyo


def test_max_timestamp_is_exact_to_the_nanosecond():
    class AtTheEnd(et.Trigger):
        def on_element(self, row, time, window, context):
            context.register_event_time_timer(window.max_timestamp)
            return Verdict.CONTINUE

        def on_event_time(self, time, window, context):
            return Verdict.FIRE if time == window.max_timestamp else Verdict.CONTINUE

    times = pa.array([0, 999_999_500, 999_999_999, 10**9], pa.timestamp("ns"))
    windows = et.stream({"t": times}).with_event_time("t", delay=0).window_all("1s")
    assert counts(windows.trigger(AtTheEnd()).count()) == [3, 1]


@pytest.mark.parametrize(
    ("on_element", "message"),
    [
        (lambda *_: None, "on_element returned None"),
        (lambda self, row, time, window, context: context.register_event_time_timer(5), "takes a datetime"),
    ],
)
def test_a_mistaken_trigger_is_told_what_to_write(on_element, message):
    on_element.__name__ = "on_element"
    with pytest.raises(et.PlanError, match=message):
        push(driver_of(type("Mistaken", (et.Trigger,), {"on_element": on_element})())[1], 1)


@pytest.mark.parametrize(
    "build",
    [
        lambda: et.triggers.count(0),
        lambda: et.triggers.count(1.5),
        lambda: et.triggers.purging("count"),
        lambda: et.stream([{"t": EPOCH}]).window_all("1m").trigger(Quiet),
    ],
)
def test_a_senseless_trigger_is_refused_when_it_is_built(build):
    with pytest.raises(et.PlanError):
        build()


def test_a_real_clock_fires_once_for_all_the_intervals_that_were_missed():
    def slowly():
        for second in range(3):
            yield {"t": second}
            sleep(0.05)

    windows = et.stream(slowly()).with_event_time("t", unit="s", delay=0).window_all("1m")
    assert [row["count"] for row in windows.trigger(et.triggers.processing_time("1ms")).count()] == [1, 2, 3, 3]
