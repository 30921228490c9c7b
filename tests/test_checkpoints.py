"""Jobs that stop, and carry on from a checkpoint folder."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import ebbtide as et

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")

FILES, ROWS = 6, 50
EAGER = {"checkpoint": "kept", "checkpoint_every": 0}


class Crash(Exception):
    pass


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def orders(files=FILES):
    """Writes the input, in order of time but for some stragglers, and gives its rows."""
    rng = random.Random(1)
    rows = [(100 * i - rng.choice([0, 0, 300, 3000]), f"u{rng.randrange(9)}", i % 7) for i in range(files * ROWS)]
    for number in range(files):
        lines = [",".join(map(str, row)) + "\n" for row in rows[number * ROWS : (number + 1) * ROWS]]
        Path(f"in{number:03}.csv").write_text("time,uid,money\n" + "".join(lines))
    return [dict(zip(("time", "uid", "money"), row, strict=True)) for row in rows]


def totals(stream=None, *, crash_at=None, size="2s"):
    """The job. It crashes at the first row from the time `crash_at`, with no change to what identifies it."""

    def keep(row):
        if crash_at is not None and row["time"] >= crash_at:
            raise Crash
        return True

    stream = (stream or et.read_csv("in*.csv")).filter(keep).with_event_time("time", unit="ms", delay="1s")
    return stream.key_by("uid").window(size).sum("money")


def crash(stream=None, write="write_jsonl"):
    with pytest.raises(Crash):
        getattr(totals(stream, crash_at=17_000), write)("out", **EAGER)


def published(folder="out"):
    return "".join(part.read_text() for part in sorted(Path(folder).glob("part-*")))


def uninterrupted(stream):
    stream.write_jsonl("whole.jsonl")
    return Path("whole.jsonl").read_text()


@pytest.mark.parametrize(
    ("write", "kind"), [("write_csv", "csv"), ("write_jsonl", "json"), ("write_parquet", "parquet")]
)
def test_a_resumed_job_writes_each_result_once(write, kind):
    orders()
    crash(write=write)
    assert 0 < ds.dataset("out", format=kind).count_rows() < len(totals().collect())
    stats = getattr(totals(), write)("out", **EAGER)
    whole = getattr(totals(), write)("whole")
    assert ds.dataset("out", format=kind).to_table() == ds.dataset("whole", format=kind).to_table()
    assert (stats.rows_in, stats.rows_late, stats.rows_out) == (whole.rows_in, whole.rows_late, whole.rows_out)
    assert stats.rows_late > 0
    assert sorted(path.name for path in Path("kept").iterdir()) == ["checkpoint", "lock"]


def as_table(rows):
    """Batches too long to be joined, so that each is read by itself."""
    return pa.Table.from_batches(pa.Table.from_pylist([row for row in rows for _ in range(50)]).to_batches(2500))


def from_parquet(rows):
    for number in range(FILES):
        pq.write_table(pa.Table.from_pylist(rows[number * ROWS : (number + 1) * ROWS]), f"in{number}.parquet")
    return et.read_parquet("in*.parquet")


def from_jsonl(rows):
    Path("in.jsonl").write_text("".join(json.dumps(row | {"padding": "x" * 9000}) + "\n" for row in rows))
    return et.read_jsonl("in.jsonl")


SOURCES = {
    "table": lambda rows: et.stream(as_table(rows)),
    "parquet": from_parquet,
    "jsonl": from_jsonl,
    "union": lambda rows: et.read_csv("in00[01].csv").union(et.read_csv("in00[2-5].csv")),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_stored_input_is_read_on_from_the_saved_place(source):
    stream = source(orders())
    crash(stream)
    assert published()
    totals(stream).write_jsonl("out", **EAGER)
    assert published() == uninterrupted(totals(stream))


def test_a_duckdb_relation_is_read_on_only_if_it_gives_the_same_rows():
    def relation(order):
        return et.stream(duckdb.sql(f"SELECT range AS n FROM range(1_500_000) ORDER BY n {order}"))

    def numbers(stream, limit):
        def check(batch):
            if batch["n"][0].as_py() > limit:
                raise Crash
            return batch

        return stream.map_batches(check).filter("n % 100000 = 0")

    with pytest.raises(Crash):
        numbers(relation("ASC"), 1_300_000).write_jsonl("out", **EAGER)
    assert published()
    with pytest.raises(et.CheckpointError, match="in the same order"):
        numbers(relation("DESC"), 2_000_000).write_jsonl("out", **EAGER)
    numbers(relation("ASC"), 2_000_000).write_jsonl("out", **EAGER)
    assert [json.loads(line)["n"] for line in published().splitlines()] == list(range(0, 1_500_000, 100_000))


def test_an_iterator_resumes_with_its_state_and_says_that_rows_may_be_missing():
    rows = orders()
    batches = pa.Table.from_pylist(rows).to_batches(ROWS)
    crash(et.stream(iter(batches)))
    with pytest.warns(Warning, match="cannot be read again"):
        totals(et.stream(iter(batches[17_000 // 100 // ROWS :]))).write_jsonl("out", **EAGER)
    assert published() == uninterrupted(totals(et.stream(rows)))


def test_print_repeats_nothing_that_a_checkpoint_covers(capsys):
    orders()
    with pytest.raises(Crash):
        totals(crash_at=17_000).print(**EAGER)
    totals().print(**EAGER)
    resumed = capsys.readouterr().out
    totals().print()
    assert resumed == capsys.readouterr().out


def test_a_checkpoint_that_cannot_be_stored_fails_the_job_and_publishes_nothing():
    def rows():
        Path("kept/checkpoint.draft").mkdir()
        yield {"n": 1}

    with pytest.raises(OSError, match=r"checkpoint\.draft"):
        et.stream(rows()).write_jsonl("out", checkpoint="kept")
    assert published() == ""


def test_a_finished_job_does_nothing():
    orders()
    first, output = totals().write_jsonl("out", checkpoint="kept"), published()
    again = totals(crash_at=0).write_jsonl("out", checkpoint="kept")
    assert (published(), again.rows_out) == (output, first.rows_out)


def test_a_job_without_results_still_writes_its_columns():
    et.stream({"money": [1]}).filter("money > 1").write_csv("out", checkpoint="kept")
    assert published() == "money\n"


def test_parts_may_be_taken_away_or_moved_between_runs():
    orders()
    crash()
    Path("out").rename("moved")
    first = min(Path("moved").glob("part-*")).rename("taken")
    totals().write_jsonl("moved", **EAGER)
    assert first.read_text() + published("moved") == uninterrupted(totals())


def test_an_input_that_was_only_touched_or_removed_once_read_is_no_obstacle():
    orders()
    whole = uninterrupted(totals())
    crash()
    os.utime("in000.csv", (0, 0))
    Path("in001.csv").unlink()
    totals().write_jsonl("out", **EAGER)
    assert published() == whole


def edit(name, change):
    return lambda: Path(name).write_bytes(change(Path(name).read_bytes()))


MISHAPS = {
    "cut short": (edit("kept/checkpoint", lambda old: old[:-1]), "is damaged.*start afresh"),
    "emptied": (edit("kept/checkpoint", lambda old: b""), "is damaged.*start afresh"),
    "checkpoint lost": (lambda: Path("kept/checkpoint").unlink(), "has been removed"),
    "folder lost": (lambda: shutil.rmtree("kept"), "already holds part-.*rows would be repeated"),
    "input replaced": (edit("in000.csv", lambda old: old[:100]), "in000.csv"),
    "input edited": (edit("in000.csv", lambda old: old.replace(b"u1", b"u2")), "in000.csv"),
}


@pytest.mark.parametrize(("mishap", "message"), MISHAPS.values(), ids=MISHAPS)
def test_a_job_that_cannot_resume_says_why_and_writes_nothing(mishap, message):
    orders()
    crash()
    before = published()
    mishap()
    with pytest.raises(et.CheckpointError, match=message):
        totals().write_jsonl("out", **EAGER)
    assert published() == before


def test_a_different_table_is_refused():
    rows = orders()
    crash(et.stream(as_table(rows)))
    rows[0]["money"] += 1
    with pytest.raises(et.CheckpointError, match="pass the same table"):
        totals(et.stream(as_table(rows))).write_jsonl("out", **EAGER)


@pytest.mark.parametrize("options", [{"schema": {"money": float}}, {"null_values": ["0"]}, {"encoding": "latin1"}])
def test_a_different_way_to_read_the_input_is_refused(options):
    orders()
    crash()
    with pytest.raises(et.CheckpointError, match=f"{min(options)}=.*undo the change"):
        totals(et.read_csv("in*.csv", **options)).write_jsonl("out", **EAGER)


def test_a_different_job_is_refused_with_the_step_that_differs():
    orders()
    crash()
    with pytest.raises(et.CheckpointError, match=r"different job.*tumbling\(2s\).*tumbling\(3s\)"):
        totals(size="3s").write_jsonl("out", **EAGER)
    with pytest.raises(et.CheckpointError, match=r"write_jsonl.*write_csv"):
        totals().write_csv("out", **EAGER)
    with pytest.raises(et.CheckpointError, match="has been writing to"):
        totals().write_jsonl("other", **EAGER)
    totals(size="2000ms").write_jsonl("out", checkpoint="kept", threads=1)
    assert published() == uninterrupted(totals())


@pytest.mark.parametrize(("output", "folder"), [("other", "kept"), ("out", "other")])
def test_two_runs_cannot_share_a_folder(output, folder):
    def rows():
        with pytest.raises(et.CheckpointError, match="another run is using"):
            et.stream({"n": [2]}).write_jsonl(output, checkpoint=folder)
        yield {"n": 1}

    et.stream(rows()).write_jsonl("out", checkpoint="kept")
    assert published() == '{"n":1}\n'


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"checkpoint": "out"}, et.CheckpointError, "give each a folder"),
        ({"checkpoint": "in000.csv"}, et.CheckpointError, "takes a folder"),
        ({"checkpoint": "kept", "checkpoint_every": 10}, et.PlanError, '"10s"'),
        ({"checkpoint": "kept", "checkpoint_every": "-1s"}, et.PlanError, "negative"),
        ({"checkpoint_every": "1s"}, et.PlanError, "checkpoint="),
    ],
)
def test_wrong_options_are_refused(options, error, message):
    orders()
    with pytest.raises(error, match=message):
        totals().write_jsonl("out", **options)


def spawn(script, *arguments):
    return subprocess.Popen([sys.executable, "-Wignore", "-c", script, *map(str, arguments)], stderr=subprocess.PIPE)


def stored():
    return Path("kept/checkpoint").read_bytes() if Path("kept/checkpoint").exists() else None


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


KILLED_JOB = """
import sys, ebbtide as et
window = et.session("700ms") if sys.argv[1] == "session" else et.sliding("4s", every="1s")
keyed = et.read_csv("in*.csv").with_event_time("time", unit="ms", delay="1s").key_by("uid")
totals = keyed.window(window).agg(total=et.sum("money"), last=et.last("money"))
totals.write_jsonl(sys.argv[2], checkpoint=sys.argv[3], checkpoint_every=sys.argv[4], threads=int(sys.argv[5]))
"""


@pytest.mark.parametrize("window", ["sliding", "session"])
def test_a_job_killed_at_random_moments_writes_what_an_uninterrupted_one_does(window):
    orders(files=40)
    with spawn(KILLED_JOB, window, "whole", "unused", "1h", 1) as job:
        assert job.communicate()[1] == b""
    rng, kills, whole = random.Random(7), 0, published("whole")
    while kills < 20:
        before = stored()
        with spawn(KILLED_JOB, window, "out", "kept", rng.choice(["0", "200us"]), rng.randint(1, 3)) as job:
            wait_for(lambda: stored() != before or job.poll() is not None)  # noqa: B023
            time.sleep(rng.uniform(0, 0.005))
            job.kill()
            assert job.communicate()[1] == b""
        assert whole.startswith(published())
        assert published()[-1:] in ("", "\n")
        kills += job.returncode != 0
        if published() == whole:
            shutil.rmtree("out")
            shutil.rmtree("kept")
    with spawn(KILLED_JOB, window, "out", "kept", "1h", 2) as job:
        assert job.communicate()[1] == b""
    assert published() == whole
    assert all(part.name.startswith("part-") for part in Path("out").iterdir())


FOLLOWING_JOB = """
import sys, ebbtide as et
rows = et.read_csv("log.csv", follow=True).with_event_time("time", unit="s", delay=0)
if sys.argv[2:] == ["sql"]:
    counts = et.sql("SELECT COUNT(*) n FROM t GROUP BY TUMBLE(`time`, INTERVAL '10' SECOND)", t=rows)
else:
    counts = rows.window_all("10s").agg(n=et.count(), unused=et.max("money")).select("n")
counts.write_jsonl("out", checkpoint="kept", checkpoint_every=sys.argv[1])
"""
LOG = "time,uid,money\n1,a,5\n2,a,5\n11,b,5\n"


@pytest.mark.parametrize("style", ["fluent", "sql"])
def test_a_followed_file_resumes_though_it_was_empty_at_the_first_start(style):
    with Path("log.csv").open("w", buffering=1) as log:
        for lines, count in [(LOG, 1), ("12,a,5\n13,b,5\n21,b,5\n", 2)]:
            with spawn(FOLLOWING_JOB, "10ms", style) as job:
                try:
                    wait_for(stored)
                    log.write(lines)
                    wait_for(lambda: published().count("\n") == count or job.poll() is not None)  # noqa: B023
                finally:
                    job.kill()
                assert job.communicate()[1] == b""
    assert published() == '{"n":2}\n{"n":3}\n'


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_takes_a_last_checkpoint():
    Path("log.csv").write_text(LOG)
    with spawn(FOLLOWING_JOB, "1h") as job:
        try:
            wait_for(lambda: list(Path().glob("out/.part-*")))
            job.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in job.communicate(timeout=60)[1]
        finally:
            job.kill()
    assert published() == '{"n":2}\n'


def test_a_resumed_csv_file_has_the_decimal_mark_that_its_first_run_found():
    """Only a line that is far from the start shows that the points group thousands."""
    lines = [f"{time};u1;{'2,5' if time == 20_000 else '1.000'}\n" for time in range(200_000)]
    Path("in.csv").write_text("time;uid;money\n" + "".join(lines))
    with pytest.raises(Crash):
        totals(et.read_csv("in.csv"), crash_at=150_000).write_jsonl("out", **EAGER)
    assert published()
    totals(et.read_csv("in.csv")).write_jsonl("out", **EAGER)
    assert published() == uninterrupted(totals(et.read_csv("in.csv")))
