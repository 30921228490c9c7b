"""What `engine="ray"` does with no cluster. The tests that need one are in ray_cases.py, and are run from here."""

import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import ray_sandbox
from saved_jobs import JOBS, SCHEMA, rows

import ebbtide as et

HERE = Path(__file__).parent


def cannot(reason):
    (pytest.fail if os.environ.get("CI") and sys.version_info < (3, 15) else pytest.skip)(reason)


@pytest.fixture
def orders():
    if find_spec("ray") is None:
        cannot("Ray is not installed, or has no build for this Python")
    return et.stream([{"time": "2025-01-01 09:00", "money": 1}]).with_event_time("time")


@pytest.mark.usefixtures("orders")
def test_on_a_cluster_of_two_nodes():
    if not ray_sandbox.is_possible():
        cannot("no network namespace can be made for Ray")
    command = [sys.executable, HERE / "ray_sandbox.py", "-m", "pytest", "-q", HERE / "ray_cases.py"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def test_with_no_cluster_the_error_says_how_to_connect(orders):
    with pytest.raises(et.PlanError, match=r"ray\.init\(address="):
        orders.window_all("1s").count().collect(engine="ray")
    assert not sys.modules["ray"].is_initialized()


def test_what_cannot_be_distributed_is_refused_with_the_reason(orders, tmp_path):
    timed = orders.window_all("1s").trigger(et.triggers.processing_time("1s"))
    for stream, reason in [
        (et.read_socket("127.0.0.1", 9, names=["a"]), "read again"),
        (et.stream({"n": n} for n in range(3)), "read again"),
        (orders.with_processing_time(), "processing time"),
        (timed.count(), "processing time"),
    ]:
        with pytest.raises(et.PlanError, match=reason):
            stream.write_csv(tmp_path / "out", engine="ray")
    with pytest.raises(et.PlanError, match="leave out checkpoint="):
        orders.write_csv(tmp_path / "out", engine="ray", checkpoint=tmp_path / "kept")
    with pytest.raises(et.PlanError, match="'local' or 'ray'"):
        orders.collect(engine="spark")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")
@pytest.mark.parametrize("name", ["sliding", "session", "evictor", "sql_join"])
def test_a_stream_survives_pickling(name):
    stream = JOBS[name](et.stream(rows(), schema=SCHEMA))
    assert pickle.loads(pickle.dumps(stream)).collect().to_list() == stream.collect().to_list()
