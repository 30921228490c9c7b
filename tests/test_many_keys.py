"""Tumbling windows of so many keys that each window has a table of its own."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import ebbtide as et

ROWS = 100_000
FORMS = {
    "numbers": lambda ids: ids,
    "short text": lambda ids: ids.cast(pa.string()),
    "text of any length": lambda ids: pa.array([n and f"{n}" * (n % 19) for n in ids.to_pylist()], pa.string()),
    "long views": lambda ids: pc.binary_join_element_wise("customer-", ids.cast(pa.string()), "").cast("string_view"),
    "dictionary": lambda ids: ids.cast(pa.string()).dictionary_encode(),
}
# In milliseconds, at ten rows in each: sorted, unsorted, and in several pieces.
SIZES = [5, 300, 4_000]


def traffic(form="short text"):
    """No key is 0 or empty where one is null, so that a group made up for a null would show."""
    rng = np.random.default_rng(1)
    ids = rng.integers(1, 40_000, ROWS)
    ids = pa.array(ids + (ids % 19 == 0), mask=ids % 1_000 == 7)
    times = pa.array(np.arange(ROWS) // 10 - rng.integers(0, 90, ROWS), pa.timestamp("ms"))
    return pa.table({"ts": times, "key": FORMS[form](ids)})


def counted(stream, size):
    return stream.with_event_time("ts", delay="100ms").key_by("key").window(f"{size}ms").count()


def check(result, table, size):
    table = table.filter(table["ts"].is_valid()) if table["ts"].null_count else table
    starts = table["ts"].cast("int64").to_numpy() // size * size
    expected = Counter(zip(table["key"].to_pylist(), starts.tolist(), strict=True))
    starts = result["window_start"].cast("int64").to_pylist()
    groups = list(zip(result["key"].to_pylist(), starts, strict=True))
    assert dict(zip(groups, result["count"].to_pylist(), strict=True)) == expected
    assert len(groups) == len(expected)
    assert starts == sorted(starts)
    if size == SIZES[0]:
        assert groups == sorted(groups, key=lambda group: (group[1], group[0] is None, group[0]))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("threads", [1, 3])
def test_the_counts_are_a_counters(form, size, threads):
    table = traffic(form)
    check(counted(et.stream(table), size).collect(threads=threads).to_arrow(), table, size)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("batches", [(30_000, 30_000), (30_000, 900), (900, 30_000)])
def test_a_snapshot_restores_into_either_kind_of_store(size, batches):
    table, job = traffic(), lambda stream: counted(stream, size)
    driver, rows, start = et.Driver(job), [], 0
    for length in (*batches, ROWS):
        rows += driver.push(table[start : start + length])
        listed, start = driver.open_windows(), start + length
        driver = et.Driver(job, snapshot=driver.snapshot())
        assert et.Driver(job, snapshot=driver.snapshot()).open_windows() == listed != []
    check(
        pa.Table.from_pylist(rows + driver.finish(), counted(et.stream(table), size).collect().to_arrow().schema),
        table,
        size,
    )


@pytest.mark.parametrize("size", SIZES)
def test_a_checkpoint_restores_on_other_threads(size, tmp_path):
    table = traffic()
    table = table.set_column(0, "ts", pc.if_else(np.arange(ROWS) == 75_000, None, table["ts"]))
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=10_000)
    job, options = counted(et.read_parquet(tmp_path / "in.parquet"), size), {"checkpoint": tmp_path / "kept"}
    with pytest.raises(et.DataError, match="event time is missing"):
        job.write_parquet(tmp_path / "out", threads=2, checkpoint_every=0, **options)
    assert ds.dataset(tmp_path / "out").count_rows() > 0
    job.write_parquet(tmp_path / "out", threads=3, on_bad_row="skip", **options)
    check(ds.dataset(tmp_path / "out").to_table(), table, size)


@pytest.mark.parametrize("form", ["text of any length", "long views"])
@pytest.mark.parametrize("size", [5, 1_000_000])
def test_long_keys_that_come_in_runs_are_counted_alike(form, size):
    table = traffic(form)[1_000:3_000]
    table = pa.table({"ts": table["ts"], "key": table["key"].cast(pa.string())}).take(np.arange(60_000) // 30)
    table = table.cast(traffic(form).schema)
    check(counted(et.stream(table), size).collect().to_arrow(), table, size)
