"""Seeded random streams through the public interface, against the naive model."""

import random
import warnings
from collections import Counter
from datetime import timedelta
from itertools import permutations

import pyarrow as pa
import pytest
import window_model
from window_model import Rule

import ebbtide as et

KINDS = ["tumbling", "sliding", "cumulating", "session"]
SCHEMA = pa.schema({"time": "int64", "key": "string", "value": "int64", "index": "int64"})
MS = timedelta(milliseconds=1)

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")


def random_rule(rng, kind):
    every = rng.randint(1, 12)
    size = every * rng.randint(1, 5) if kind == "cumulating" else rng.randint(1, 25)
    delay, lateness = rng.choice([None, 0, 0, 3, 15]), rng.choice([0, 0, 0, 4, 30])
    return Rule(kind, size, every, rng.randint(-30, 30), delay, rng.random() < 0.3, lateness)


def random_rows(rng, count, keys, pace):
    now, rows = rng.randint(-150, 20), []
    for _ in range(count):
        now += rng.choice([0, 1, 2, 3, 5] * 6 + [90]) if rng.random() < pace else 0
        rows.append((now - rng.choice([0, 0, 0, 0, 1, 2, 6, 19, 45]), rng.choice(keys), rng.randint(-99, 99)))
    return rows


def table_of(rows, batch_rows):
    table = pa.table([*zip(*rows, strict=True), range(len(rows))], schema=SCHEMA)
    return pa.Table.from_batches(table.to_batches(batch_rows))


def windows_of(rule, stream):
    if rule.kind == "session":
        window = et.session(rule.size * MS)
    else:
        every = {} if rule.kind == "tumbling" else {"every": rule.every * MS}
        window = getattr(et, rule.kind)(rule.size * MS, offset=rule.offset * MS, **every)
    delay = None if rule.delay is None else rule.delay * MS
    windowed = stream.with_event_time("time", unit="ms", delay=delay, strict=rule.strict).key_by("key").window(window)
    return windowed.allowed_lateness(rule.lateness * MS)


def job(rule, stream):
    windowed = windows_of(rule, stream)
    return windowed.agg(n=et.count(), total=et.sum("value"), least=et.min("value"), most=et.max("value"))


def summaries(table):
    bounds = [table[name].cast("int64") for name in ("window_start", "window_end")]
    columns = [table["key"], *bounds, *(table[name] for name in ("n", "total", "least", "most"))]
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def summary(result):
    _, key, start, end, values = result
    return key, start, end, len(values), sum(values), values[0], values[-1]


def check(rule, rows, settings):
    results, late = window_model.run(rule, rows)
    orders = []
    for batch_rows, threads in settings:
        result = job(rule, et.stream(table_of(rows, batch_rows))).collect(threads=threads)
        orders.append(summaries(result.to_arrow()))
        assert Counter(orders[-1]) == Counter(map(summary, results)), (rule, batch_rows, threads)
        assert [row["index"] for row in result.late] == late, (rule, batch_rows, threads)
        assert result.stats[:4] == (len(rows), len(late), 0, len(results))
    assert all(order == orders[0] for order in orders), rule


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(5))
def test_results_and_late_rows_equal_the_model_at_any_batch_size(kind, seed):
    rng = random.Random(f"{kind} {seed}")
    for _ in range(20):
        rows = random_rows(rng, rng.randint(1, 120), ["a", "b", "a key of more than seven bytes", None], pace=1)
        check(random_rule(rng, kind), rows, [(1000, None), (1, None), (rng.randint(2, 20), None)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("lateness", "count"), [(0, 70_000), (10, 25_000)])
def test_threads_change_nothing(kind, lateness, count):
    rows = random_rows(random.Random(kind), count, [f"u{n}" for n in range(12)], pace=0.1)
    check(
        Rule(kind, 4 if kind == "session" else 20, 10, 3, 5, False, lateness),
        rows,
        [(10**6, 1), (10**6, 4), (3_001, 3)],
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_driver_fires_each_window_at_the_models_row(kind):
    rng = random.Random(kind)
    for _ in range(25):
        rule, rows = random_rule(rng, kind), random_rows(rng, 40, ["a", "b"], pace=1)
        driver = et.Driver(lambda stream, rule=rule: job(rule, stream), schema=SCHEMA)
        steps = [*(driver.push(row) for row in table_of(rows, 1000).to_pylist()), driver.finish()]
        fired = [(moment, row["key"], row["total"]) for moment, step in enumerate(steps, 1) for row in step]
        expected = [(moment, key, sum(values)) for moment, key, _, _, values in window_model.run(rule, rows)[0]]
        assert Counter(fired) == Counter(expected), rule
        assert driver.status().open_windows == 0


@pytest.mark.parametrize("kind", KINDS)
def test_iterating_over_a_generator_gives_each_result_at_the_models_row(kind):
    def counted(rows):
        for read[0], row in enumerate(rows, 1):
            yield row
        read[0] += 1

    rng, read = random.Random(kind), [0]
    for _ in range(40):
        rule, rows = random_rule(rng, kind), random_rows(rng, 60, ["a", "b"], pace=1)
        with warnings.catch_warnings(action="ignore"):
            stream = job(rule, et.stream(counted(table_of(rows, 1000).to_pylist()), schema=SCHEMA))
            fired = [(read[0], row["key"], row["total"]) for row in stream]
        expected = [(moment, key, sum(values)) for moment, key, _, _, values in window_model.run(rule, rows)[0]]
        assert Counter(fired) == Counter(expected), rule


@pytest.mark.parametrize("delay", [None, 20, 60])
def test_keys_with_many_open_sessions_equal_the_model(delay):
    rng = random.Random(delay or 0)
    rows = [(n // 3 - rng.randrange(90), rng.choice("abc"), rng.randint(-99, 99)) for n in range(3_000)]
    check(Rule("session", 2, delay=delay), rows, [(10**6, 1), (37, 1), (1, 1)])


@pytest.mark.parametrize("kind", KINDS)
def test_latest_gives_what_waiting_would_have_given(kind):
    rng = random.Random(kind)
    for _ in range(40):
        size, stream = rng.choice([4, 8, 12]), et.stream(table_of(random_rows(rng, 80, ["a", "b", None], pace=1), 9))
        eager = job(Rule(kind, size, 4, delay=0, lateness=1000), stream).collect().latest()
        patient = job(Rule(kind, size, 4, delay=None), stream).collect()
        assert Counter(summaries(eager.to_arrow())) == Counter(summaries(patient.to_arrow()))


@pytest.mark.parametrize("threads", [1, 3])
def test_running_results_of_many_rows_equal_a_loop(threads):
    rows, totals = random_rows(random.Random(3), 80_000, ["a", "b", None, *map(str, range(50))], pace=0.1), Counter()
    kept = [(key, value) for _, key, value in rows if value is not None and value > -50]
    expected = [(key, totals.update({key: value}) or totals[key]) for key, value in kept]
    stream = et.stream(table_of(rows, 10**6)).with_event_time("time", unit="ms", delay=0).filter("`value` > -50")
    running = stream.key_by("key").sum("value").collect(threads=threads)
    assert [(row["key"], row["value"]) for row in running] == expected


@pytest.mark.parametrize("threads", [1, 2, 3, 5])
@pytest.mark.parametrize("last_keys", list(map("".join, permutations("abcd"))))
def test_the_results_of_lanes_are_merged_in_firing_order(threads, last_keys):
    table = {"time": [0] * 10_000 + [10, 20, 30, 40], "key": list("abcd" * 2_500 + last_keys)}
    timed = et.stream(table).with_event_time("time", unit="ms", delay=0)
    sessions = timed.key_by("key").window(et.session("1s")).count()
    assert "".join(row["key"] for row in sessions.collect(threads=threads)) == last_keys
    assert len(sessions.window_all("5ms").count().collect(threads=threads)) == 4
