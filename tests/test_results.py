"""Running a stream, and what a run hands back."""

import re
import subprocess
import sys
from datetime import datetime, timedelta

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ebbtide as et


def timed(seconds, delay=0):
    rows = seconds if hasattr(seconds, "__next__") else [{"time": second, "uid": "ann"} for second in seconds]
    return et.stream(rows).with_event_time("time", unit="s", delay=delay)


def counts(seconds, delay=0):
    return timed(seconds, delay).window_all("10s").count()


def test_every_way_of_running_gives_the_same_rows():
    stream = counts([1, 2, 11, 25])
    result = stream.collect()
    assert [row["count"] for row in result] == [2, 1, 1]
    assert result == list(stream) == stream.start().wait() == pa.Table.from_batches(stream.batches()).to_pylist()
    assert result == result.to_arrow().to_pylist() == result.to_polars().to_dicts()
    assert result == result.to_pandas().to_dict("records") == pl.DataFrame(result).to_dicts()
    assert duckdb.sql("SELECT sum(count) FROM result").fetchall() == [(4,)]


def test_a_result_with_no_rows_keeps_its_columns():
    stream = timed([1]).filter("uid = 'bob'").key_by("uid").window("10s").count()
    result = stream.collect()
    assert result == []
    assert result.to_arrow().schema == pa.schema(stream.schema)
    assert list(result.to_pandas()) == ["uid", "window_start", "window_end", "count"]
    assert result.rejected.schema.names == ["source", "line", "column", "value", "reason", "row"]
    assert result.late.to_pandas().empty


def test_results_carry_no_metadata_of_ours(tmp_path):
    (path := tmp_path / "orders.csv").write_text("time,qty\n11,1\n1,2\n")
    stream = et.read_csv(path).with_event_time("time", unit="s", delay=0).key_by("qty").window("5s").count()
    with pytest.warns(et.LateRowsWarning):
        result = stream.collect()
    assert not any(field.metadata for part in (result, result.late) for field in part.to_arrow().schema)


def test_rows_are_found_by_index_across_batches():
    result = et.stream(pa.Table.from_batches(pa.table({"n": range(9000)}).to_batches(3000))).collect()
    assert [result[index]["n"] for index in (0, 2999, 3000, -1)] == [0, 2999, 3000, 8999]
    with pytest.raises(IndexError):
        result[9000]


@pytest.mark.parametrize("run", [et.Stream.collect, list], ids=["collect", "iterate"])
def test_one_warning_names_the_count_and_a_delay_that_works(run):
    seconds = [1, 30, 2, 45, 12]
    with pytest.warns(et.LateRowsWarning, match="2 late rows") as caught:
        run(counts(seconds, "3s"))
    [warning] = caught
    assert warning.filename == __file__
    assert counts(seconds, re.search(r"delay of (\S+)", str(warning.message))[1]).collect().stats.rows_late == 0


def test_leaving_a_loop_early_still_warns_of_late_rows():
    rows = counts({"time": second} for second in [30, 1, 45, 60]).rows()
    next(rows)
    with pytest.warns(et.LateRowsWarning, match="1 late row "):
        rows.close()


def test_late_rows_of_different_windows_are_all_kept():
    by_user = timed([30, 1]).window_all("10s").count()
    by_page = et.stream({"time": [30, 2], "page": [7, 8]}).with_event_time("time", unit="s", delay=0)
    with pytest.warns(et.LateRowsWarning):
        late = by_user.union(by_page.window_all("10s").count()).collect().late
    assert {(row["uid"], row["page"]) for row in late} == {("ann", None), (None, 8)}


def test_a_function_receives_bad_rows_instead():
    bad = []
    result = counts([1, None, 2]).collect(on_bad_row=bad.append)
    assert [(row["line"], row["column"]) for row in bad] == [(2, "time")]
    assert (result.stats[:4], len(result.rejected)) == ((3, 0, 1, 1), 0)


def test_starting_again_with_a_wider_type_repeats_nothing(tmp_path):
    (path := tmp_path / "orders.csv").write_text("time,money\n,1\n" + "1,1\n" * 1_000_000 + "2,0.5\n")
    bad, stream = [], et.read_csv(path).with_event_time("time", unit="s", delay=0).window_all("1s").sum("money")
    result = stream.collect(on_bad_row=bad.append)
    assert ([row["money"] for row in result], len(bad), result.stats.rows_in) == ([1e6, 0.5], 1, 1_000_002)


def test_a_generator_is_read_only_as_far_as_results_are_taken():
    seconds = iter(range(100))
    assert next(iter(counts({"time": second} for second in seconds)))["count"] == 10
    assert next(seconds) == 11


def test_iterating_over_a_generators_windows_with_no_delay_warns():
    with pytest.warns(et.InputWarning, match="delay"):
        assert len(list(counts(({"time": second} for second in [1, 11]), None))) == 2


def test_latest_keeps_a_session_that_expired_before_another_grew_over_it():
    sessions = timed([10, 22, 18, 14, 10]).window_all(et.session("4s")).allowed_lateness("1s").count()
    assert [row["count"] for row in sessions.collect().latest()] == [1, 4]


def test_latest_follows_keys_of_count_triggered_global_windows():
    rows = et.stream({"uid": ["a", "b", "a", "a"], "n": [1, 2, 3, 4]})
    result = rows.key_by("uid").window(et.global_window()).trigger(et.triggers.count(1)).sum("n").collect()
    assert [(row["uid"], row["n"]) for row in result.latest()] == [("b", 2), ("a", 8)]


def test_latest_refuses_when_the_keys_are_gone():
    result = timed([1]).key_by("uid").window("10s").allowed_lateness("1s").count().select("count", "firing").collect()
    with pytest.raises(et.PlanError, match="'uid'"):
        result.latest()


@pytest.mark.parametrize(("share", "seconds"), [(0, 0), (0.7, 0), (0.71, 1), (0.8, 1), (0.9, 4), (0.91, 9), (1, 9)])
def test_delay_for_is_exact(share, seconds):
    report = timed([10, 9, 11, 12, 8, 13, 14, 5, 15, 15], "1h").lateness()
    assert report.delay_for(share) == timedelta(seconds=seconds)


def test_lateness_counts_the_rows_that_a_filter_dropped_as_moving_time():
    stream = et.stream({"time": [datetime(2025, 1, 2), datetime(2025, 1, 1)], "uid": ["bob", "ann"]})
    assert stream.with_event_time("time").filter("uid = 'ann'").lateness().delay_for(1) == timedelta(days=1)


def test_delay_for_rounds_nanoseconds_up():
    assert et.stream(pa.table({"t": pa.array([5, 4], "timestamp[ns]")})).lateness().delay_for(1).microseconds == 1


@pytest.mark.parametrize("size", ["90s", "1m30s", "90 seconds", timedelta(seconds=90), pd.Timedelta("90s")])
def test_durations_are_text_or_timedeltas(size):
    assert timed([1]).window_all(size).count().collect()[0]["window_end"] == datetime(1970, 1, 1, 0, 1, 30)


def test_progress_is_shown_on_request_and_not_in_a_pipe(capsys, monkeypatch):
    monkeypatch.setattr("ebbtide._execution._QUIET_SECONDS", -1)
    counts([1]).collect()
    assert capsys.readouterr().err == ""
    counts([1]).collect(progress=True)
    assert " rows" in capsys.readouterr().err


def test_a_long_run_in_a_terminal_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    counts([1]).collect()
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("ebbtide._execution._QUIET_SECONDS", -1)
    counts([1]).collect()
    assert " rows" in capsys.readouterr().err


def test_a_job_imports_nothing_outside_the_standard_library():
    script = """
import sys
before = set(sys.modules)
import ebbtide as et
repr(et.stream([{"t": 1}]).with_event_time("t", unit="s").window_all("1s").count().collect())
print(*{name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["ebbtide"]


@pytest.mark.parametrize(
    ("call", "library", "extra"), [("to_polars", "polars", "polars"), ("plot", "pyarrow", "notebook")]
)
def test_a_missing_library_names_its_extra(monkeypatch, call, library, extra):
    result = counts([1]).collect()
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ModuleNotFoundError, match=f"extra '{extra}'"):
        getattr(result, call)()


def test_a_missing_file_is_pythons_own_error(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        et.read_csv(tmp_path / "none.csv").collect()
    assert (raised.value.errno, raised.value.filename) == (2, str(tmp_path / "none.csv"))
