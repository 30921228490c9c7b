"""One contract for every way of keeping a window's rows: the same firings at the same rows, and nothing left over."""

import gc
import random
import weakref
from collections import Counter
from datetime import datetime, timedelta

import pytest
import window_model
from test_window_model import KINDS, SCHEMA, random_rows, random_rule, table_of, windows_of
from window_model import Rule

import ebbtide as et

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")


class Total:
    def create(self):
        return []

    def add(self, values, row):
        values.append(row["value"])
        return values

    def merge(self, a, b):
        return a + b

    def result(self, values):
        return sum(values)


class AtTheEnd(et.Trigger):
    """The default trigger, written out."""

    def on_element(self, row, time, window, context):
        if window.max_timestamp <= context.watermark:
            return et.Verdict.FIRE
        context.register_event_time_timer(window.max_timestamp)
        return et.Verdict.CONTINUE

    def on_event_time(self, time, window, context):
        return et.Verdict.FIRE if time == window.max_timestamp else et.Verdict.CONTINUE

    def on_merge(self, window, context):
        pass


def add_in_place(a, b):
    a["value"] += b.pop("value")
    return a


def total_of(key, window, rows):
    return sum(row.pop("value") for row in rows)


def yield_total(key, context, rows):
    yield {"value": total_of(key, context.window, rows)}


EVERYTHING = et.evictors.count(10**9)
# The functions spoil the rows that they are given, which must not reach another window or firing.
STORES = {
    "shared slices": lambda windows: windows.sum("value"),
    "accumulators": lambda windows: windows.trigger(AtTheEnd()).sum("value"),
    "buffered rows": lambda windows: windows.evictor(EVERYTHING).sum("value"),
    "rows for an evictor function": lambda windows: windows.evictor(lambda rows, window: rows).sum("value"),
    "reduce": lambda windows: windows.reduce(add_in_place),
    "reduce with an evictor": lambda windows: windows.evictor(EVERYTHING).reduce(add_in_place),
    "aggregate": lambda windows: windows.aggregate(Total()),
    "aggregate with an evictor": lambda windows: windows.evictor(EVERYTHING).aggregate(Total()),
    "apply": lambda windows: windows.apply(total_of),
    "process": lambda windows: windows.process(yield_total),
    "process with an evictor": lambda windows: windows.evictor(EVERYTHING).process(yield_total),
}


@pytest.fixture(params=STORES)
def store(request):
    return STORES[request.param]


def summary(row):
    bounds = [(row[name] - datetime(1970, 1, 1)) // timedelta(milliseconds=1) for name in row if "window" in name]
    return row["key"], *bounds, row["value"]


@pytest.mark.parametrize("kind", KINDS)
def test_results_and_late_rows_equal_the_model_at_any_batch_size(store, kind):
    rng = random.Random(kind)
    for _ in range(6):
        rule, rows = random_rule(rng, kind), random_rows(rng, 60, ["a", "b", None], pace=1)
        results, late = window_model.run(rule, rows)
        runs = [store(windows_of(rule, et.stream(table_of(rows, size)))).collect() for size in (100, 7)]
        assert Counter(map(summary, runs[0])) == Counter((*result[1:4], sum(result[4])) for result in results), rule
        assert runs[0].to_list() == runs[1].to_list(), rule
        assert [row["index"] for row in runs[0].late] == late, rule


@pytest.mark.parametrize("kind", KINDS)
def test_each_window_fires_at_the_models_row_across_snapshots(store, kind):
    rng = random.Random(kind)
    for _ in range(2):
        rule, rows = random_rule(rng, kind), random_rows(rng, 30, ["a", "b"], pace=1)

        def job(stream, rule=rule):
            return store(windows_of(rule, stream))

        driver, fired = et.Driver(job, schema=SCHEMA), []
        for moment, row in enumerate(table_of(rows, 100).to_pylist(), 1):
            fired += [(moment, *summary(result)) for result in driver.push(row)]
            if moment % 3 == 0:
                driver = et.Driver(job, schema=SCHEMA, snapshot=driver.snapshot())
        fired += [(len(rows) + 1, *summary(result)) for result in driver.finish()]
        expected = [(*result[:4], sum(result[4])) for result in window_model.run(rule, rows)[0]]
        assert Counter(fired) == Counter(expected), rule


@pytest.mark.parametrize("kind", KINDS)
def test_expired_windows_leave_nothing_in_a_snapshot(store, kind):
    def size_after(count):
        driver = et.Driver(lambda rows: store(windows_of(Rule(kind, 8, 4, lateness=5), rows)), schema=SCHEMA)
        driver.push(table_of([(time, f"u{time % 500}", 1) for time in range(count)], 100))
        driver.advance_watermark(10_000)
        assert driver.open_windows() == []
        return len(driver.snapshot())

    assert size_after(600) <= size_after(2) + 64


TOKENS = weakref.WeakSet()


class Token:
    def __init__(self):
        TOKENS.add(self)


class KeepsToken(Total):
    def create(self):
        return Token()

    def add(self, token, row):
        return token

    def merge(self, a, b):
        return a

    def result(self, token):
        return 0


class RemembersToken(AtTheEnd):
    def on_element(self, row, time, window, context):
        context.state["token"] = Token()
        context.register_event_time_timer(datetime(2999, 1, 1))
        return super().on_element(row, time, window, context)


def stores_token(key, context, rows):
    context.window_state["token"] = Token()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "function",
    [
        lambda windows: windows.aggregate(KeepsToken()),
        lambda windows: windows.trigger(RemembersToken()).count(),
        lambda windows: windows.process(stores_token),
        lambda windows: windows.evictor(EVERYTHING).process(stores_token),
    ],
)
def test_python_state_is_freed_when_its_window_expires(kind, function):
    gc.collect()
    driver = et.Driver(lambda rows: function(windows_of(Rule(kind, 8, 4, lateness=100), rows)), schema=SCHEMA)
    driver.push(table_of([(0, "a", 1), (12, "a", 1), (6, "a", 1), (30, "b", 1)], 100))
    assert len(TOKENS) > 0
    driver.advance_watermark(1000)
    assert len(TOKENS) == 0


def test_explain_names_the_store_before_the_columns_are_known():
    windows = et.stream({"ts": datetime(2025, 1, 1)} for _ in range(1)).window_all("1s")
    assert "[store: shared slices]" in windows.count().explain()
    assert "[store: per-window state]" in windows.trigger(et.triggers.count(2)).count().explain()
    assert "[store: buffered rows; calls Python" in windows.apply(total_of).explain()


@pytest.mark.parametrize("window", [et.session("2ms"), et.tumbling("3ms")], ids=["session", "tumbling"])
@pytest.mark.parametrize("delay", [0, "1m"])
def test_a_key_may_hold_very_many_windows(window, delay):
    """A visit to each of them whenever one fires would take an hour."""
    rows = et.stream({"t": range(0, 300_000, 3)}).with_event_time("t", unit="ms", delay=delay)
    assert len(rows.window_all(window).allowed_lateness("1h").trigger(AtTheEnd()).count().collect()) == 100_000
