"""Every kind of state survives a snapshot, and those that earlier releases saved still resume."""

import shutil
from pathlib import Path

import pytest
from saved_jobs import CURRENT, HALF, INPUTS, JOBS, SAVED, SCHEMA, feed, halfway, rows, totals

import ebbtide as et

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")


def rest(driver):
    """All that the second half of the rows leads to."""
    return feed(driver, rows()[HALF:]), driver.finish(), driver.status()


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_snapshot_after_every_row_changes_nothing(job):
    plain, observed, restored = (et.Driver(job, schema=SCHEMA) for _ in range(3))
    for row in rows():
        assert feed(plain, [row]) == feed(observed, [row]) == feed(restored, [row])
        observed.snapshot()
        restored = et.Driver(job, schema=SCHEMA, snapshot=restored.snapshot())
    assert plain.finish() == observed.finish() == restored.finish()
    assert plain.status() == restored.status()
    assert plain.status().rows_out > 0


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.snapshot")), ids=name_of)
def test_a_shipped_snapshot_resumes(path):
    job = JOBS[path.stem]
    assert rest(et.Driver(job, schema=SCHEMA, snapshot=path.read_bytes())) == rest(halfway(job))


@pytest.mark.parametrize("folder", sorted(path.parent for path in SAVED.glob("*/*/kept")), ids=name_of)
def test_a_shipped_checkpoint_resumes(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    read, _ = INPUTS[folder.name]
    totals(read()).print(checkpoint="kept")
    before, after = Path("printed.txt").read_text(), capsys.readouterr().out
    totals(read()).print()
    assert before
    assert before + after == capsys.readouterr().out


def test_every_kind_of_state_is_shipped():
    assert {path.stem for path in CURRENT.iterdir()} == {*JOBS, *INPUTS}


def test_a_snapshot_fits_only_its_own_job():
    snapshot = halfway(JOBS["tumbling"]).snapshot()
    with pytest.raises(et.CheckpointError, match="different job"):
        et.Driver(JOBS["session"], schema=SCHEMA, snapshot=snapshot)
    with pytest.raises(et.CheckpointError, match="damaged"):
        et.Driver(JOBS["tumbling"], schema=SCHEMA, snapshot=snapshot[:-9])
