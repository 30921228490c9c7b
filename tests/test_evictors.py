"""Evictors and sliding count windows, against a list of rows."""

import random

import pytest

import ebbtide as et


def stream_of(rows):
    return et.stream(rows).with_event_time("time", unit="ms").key_by("key").window(et.global_window())


def by_time(size):
    return lambda rows: [row for row in rows if row["time"] > max(row["time"] for row in rows) - size]


def odd_or_recent(rows):
    return [row for row in rows[-30:] if row["value"] % 2 or row in rows[-9:]]


RULES = {
    "count": (et.evictors.count(23), lambda rows: rows[-23:]),
    "one": (et.evictors.count(1), lambda rows: rows[-1:]),
    "time": (et.evictors.time("90ms"), by_time(90)),
    "function": (lambda rows, window: odd_or_recent(rows), odd_or_recent),
    "copies": (lambda rows, window: ({**row} for row in rows[-12:]), lambda rows: rows[-12:]),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("every", [1, 3, 40])
@pytest.mark.parametrize("lists", [False, True])
def test_each_firing_sees_exactly_the_rows_that_were_kept(rule, every, lists):
    rng, (evictor, keep) = random.Random(every), RULES[rule]
    rows = [
        {"time": 2 * at - rng.choice([0] * 9 + [50]), "key": rng.choice("ab"), "value": rng.randint(0, 999), "at": at}
        for at in range(400)
    ]
    held, seen, expected = {"a": [], "b": []}, {"a": 0, "b": 0}, []
    for row in rows:
        held[row["key"]].append(row)
        seen[row["key"]] += 1
        if seen[row["key"]] % every == 0:
            held[row["key"]] = keep(held[row["key"]])
            values = [kept["value"] for kept in held[row["key"]]]
            expected.append([sum(values), min(values), values[0], values if lists else len(values)])
    windows = stream_of(rows).trigger(et.triggers.count(every)).evictor(evictor)
    result = windows.agg(
        a=et.sum("value"), b=et.min("value"), c=et.first("value"), d=et.collect_list("value") if lists else et.count()
    )
    assert [[row[name] for name in "abcd"] for row in result] == expected


def test_a_long_run_of_firings_keeps_its_keys_and_order():
    rows = et.stream({"key": [at % 3 for at in range(9000)], "value": list(range(9000))}).key_by("key")
    sums = rows.count_window(20, every=1).sum("value").collect().to_list()
    assert [row["value"] for row in sums] == [sum(range(at, -1, -3)[:20]) for at in range(9000)]
    keys = rows.count_window(5, every=1).apply(lambda key, window, rows: key + 0.5 if rows[-1]["value"] > 8000 else key)
    assert [row["value"] for row in keys.collect()] == [at % 3 + (at > 8000) / 2 for at in range(9000)]


ROWS = [{"time": time, "key": "a", "value": time} for time in range(4)]


def test_a_window_emptied_by_its_evictor_emits_nothing():
    windows = stream_of(ROWS).trigger(et.triggers.count(1)).evictor(lambda rows, _: [r for r in rows if r["value"] > 1])
    assert [row["value"] for row in windows.sum("value")] == [2, 5]


@pytest.mark.parametrize(
    ("evictor", "message"),
    [(lambda rows, window: None, "return a list"), (lambda rows, window: [{"value": 9}], "none of its rows")],
)
def test_an_evictor_must_return_some_of_its_rows(evictor, message):
    with pytest.raises(et.PlanError, match=message):
        stream_of(ROWS).trigger(et.triggers.count(1)).evictor(evictor).count().collect()


@pytest.mark.parametrize(
    "build",
    [
        lambda: et.evictors.count(0),
        lambda: et.evictors.count(-1),
        lambda: et.evictors.count("3"),
        lambda: stream_of(ROWS).trigger(et.triggers.count(1)).evictor(et.evictors.time(0)).count(),
        lambda: stream_of(ROWS).evictor(3),
    ],
)
def test_a_senseless_evictor_is_refused_when_it_is_built(build):
    with pytest.raises(et.PlanError):
        build()
