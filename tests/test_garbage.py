"""A stream keeps the user's objects alive, and lets go of them even if they refer back to it."""

import gc
import weakref

import pytest

import ebbtide as et

ROWS = [{"time": 1000, "qty": 1}, {"time": 2000, "qty": 2}]


class Owner(et.Trigger):
    """Has a method for each place that takes one."""

    def same(self, value, *_):
        return value

    def create(self):
        return 0

    add = result = same

    def gap(self, row):
        return "5s"

    def on_element(self, row, time, window, context):
        return et.Verdict.FIRE

    def __iter__(self):
        return iter(ROWS)


def timed(rows=ROWS):
    return et.stream(rows).with_event_time("time", unit="ms")


JOBS = {
    "source": lambda owner: timed(owner),
    "untidy_rows": lambda owner: et.stream([{"a": 1}, {"a": "one"}, type("Row", (dict,), {"owner": owner})(a=2)]),
    "map": lambda owner: timed().map(owner.same).select("qty"),
    "map_batches": lambda owner: timed().map_batches(owner.same),
    "union": lambda owner: timed().union(timed().filter(owner.same)),
    "sql": lambda owner: et.sql("SELECT qty FROM t", t=timed().filter(owner.same)),
    "reduce": lambda owner: timed().window_all("10s").reduce(owner.same),
    "aggregate": lambda owner: timed().window_all("10s").aggregate(owner),
    "gap": lambda owner: timed().window_all(et.session(owner.gap)).count(),
    "on_late": lambda owner: timed().window_all("10s").on_late(owner.same).count(),
    "trigger": lambda owner: timed().window_all("10s").trigger(et.triggers.purging(owner)).count(),
    "evictor": lambda owner: timed().window_all("10s").evictor(owner.same).count(),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_an_object_that_holds_its_own_stream_lives_as_long_as_the_stream(job):
    owner = Owner()
    stream = owner.stream = job(owner)
    result = owner.collected = stream.collect()
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert stream.collect().to_list() == result.to_list() != []
    del stream, result
    gc.collect()
    assert alive() is None


def test_a_driver_keeps_its_functions_until_it_is_garbage():
    owner = Owner()
    driver = owner.driver = et.Driver(lambda rows, same=owner.same: rows.map(same))
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert driver.push(ROWS) == ROWS
    del driver
    gc.collect()
    assert alive() is None
