"""Jobs on two Ray nodes give what they give locally. Run by test_ray.py, in a network of their own."""

import os
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import ray
from ray.cluster_utils import Cluster
from ray_sandbox import require_sandbox

import ebbtide as et

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = 60_000


@pytest.fixture(scope="module", autouse=True)
def cluster():
    require_sandbox()
    node = {"num_cpus": 1, "object_store_memory": 200 << 20}
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False, "_system_config": quick})
    try:
        cluster.second = cluster.add_node(**node)
        ray.init(address=cluster.address)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """Rows out of order, in three files of many row groups. Two early rows run far ahead, which no guess foresees."""
    rng, folder = np.random.default_rng(8), tmp_path_factory.mktemp("orders")
    times = np.arange(ROWS) * 5 - rng.exponential(400, ROWS).astype(int)
    times[[7_000, 33_000]] += 30_000
    keys = [None if n == 0 else f"u{n}" * (1 + n % 4) for n in rng.integers(0, 60, ROWS)]
    table = pa.table({"time": times, "uid": keys, "money": rng.integers(1, 400, ROWS)})
    for n in range(3):
        part = table.slice(n * ROWS // 3, ROWS // 3)
        pq.write_table(part, folder / f"{n}.parquet", row_group_size=1_500)
        pyarrow.csv.write_csv(part, folder / f"{n}.csv")
    os.chdir(folder)
    return folder


def orders(delay="1s", read=et.read_parquet, paths="*.parquet"):
    return read(paths).with_event_time("time", unit="ms", delay=delay)


def keyed(**options):
    return orders(**options).key_by("uid")


def with_watermark():
    def process(key, context, rows):
        context.key_state["seen"] = context.key_state.get("seen", 0) + len(rows)
        yield {"seen": context.key_state["seen"], "first": rows[0]["money"], "watermark": context.watermark}

    return keyed().window("5s").process(process)


def sql(query):
    return lambda: et.sql(query, t=orders())


TUMBLE = "TABLE(TUMBLE(TABLE t, DESCRIPTOR(`time`), INTERVAL '10' SECOND))"
TOTALS = f"SELECT uid, window_start, window_end, SUM(money) total FROM {TUMBLE} GROUP BY uid, window_start, window_end"
JOBS = {
    "tumbling": lambda: keyed().window("10s").agg(total=et.sum("money"), first=et.first("money"), n=et.count()),
    "no_delay": lambda: keyed(delay=None).window("10s").max_by("money"),
    "sliding": lambda: keyed().window(et.sliding("7s", every="2s")).sum("money"),
    "sliding_by_arrival": lambda: keyed().window(et.sliding("4s", every="2s")).agg(last=et.last("money")),
    "cumulating": lambda: keyed().window(et.cumulating("20s", every="5s")).min("money"),
    "lateness": lambda: keyed(delay=0).window("3s").allowed_lateness("1s").sum("money"),
    "session": lambda: keyed().window(et.session("400ms")).allowed_lateness("1s").sum("money"),
    "trigger": lambda: keyed().window("10s").trigger(et.triggers.count(7)).evictor(et.evictors.count(3)).sum("money"),
    "count_window": lambda: keyed().count_window(30, partial=True).sum("money"),
    "unkeyed": lambda: orders().filter("money > 100").window_all("1s").count(),
    "fill_empty": lambda: orders().filter("money > 390").key_by("uid").window("5s").fill_empty().count(),
    "process": with_watermark,
    "widening": lambda: keyed().window("30s").apply(lambda key, window, rows: 0.5 if key == "u4" else len(rows)),
    "map": lambda: orders().map(lambda row: {"n": row["money"] % 5}).key_by("n").window("10s").count(),
    "no_window": lambda: orders().filter("money = 7").select("uid", twice="money * 2"),
    "no_rows": lambda: orders().filter("money < 0").key_by("uid").window("1s").sum("money"),
    "cascade": lambda: keyed().window("2s").sum("money").window_all("20s").max_by("money"),
    "union": lambda: orders().union(orders(delay="3s")).key_by("uid").window("10s").count(),
    "csv": lambda: keyed(read=et.read_csv, paths=Path().glob("*.csv")).window("10s").sum("money"),
    "table": lambda: keyed(read=et.stream, paths=pq.read_table("0.parquet")).window("10s").sum("money"),
    "sql": sql(f"{TOTALS} HAVING SUM(money) > 6000"),
    "sql_session": sql("SELECT uid, COUNT(*) FROM t GROUP BY uid, SESSION(`time`, INTERVAL '1' SECOND)"),
    "sql_top": sql(
        "SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY total DESC) place "
        f"FROM ({TOTALS})) WHERE place <= 2"
    ),
    "sql_filtered_formula": sql(
        f"SELECT SUM(1000 / (money % 3)) FROM {TUMBLE} WHERE money % 3 > 0 GROUP BY window_start, window_end, money % 7"
    ),
    "sql_rollup": sql(f"SELECT uid, SUM(money) FROM {TUMBLE} GROUP BY window_start, window_end, ROLLUP (uid)"),
    "sql_over": sql("SELECT uid, SUM(money) OVER (PARTITION BY uid ORDER BY `time` ROWS 2 PRECEDING) s FROM t"),
}


def counts(stats):
    return stats.rows_in, stats.rows_late, stats.rows_rejected, stats.rows_out


def bag(rows):
    return sorted(map(repr, rows.to_pylist() if isinstance(rows, pa.Table) else rows))


@pytest.mark.parametrize("name", JOBS)
def test_the_rows_their_order_and_the_late_ones_are_the_local_ones(name):
    stream = JOBS[name]()
    local, remote = stream.collect(), stream.collect(engine="ray")
    assert remote.to_arrow() == local.to_arrow()
    assert bag(remote.late.to_list()) == bag(local.late.to_list())
    assert counts(remote.stats) == counts(local.stats)
    assert len(local) or name == "no_rows"


@pytest.mark.parametrize("lanes", [1, 5])
def test_the_number_of_workers_changes_nothing(lanes):
    stream = JOBS["lateness"]()
    local = stream.collect()
    assert local.stats.rows_late > 1000
    assert stream.collect(engine="ray", threads=lanes).to_arrow() == local.to_arrow()


@pytest.mark.parametrize(("name", "parts"), [("session", 2), ("cascade", 1), ("no_window", 8), ("no_rows", 1)])
def test_workers_write_their_own_parts(name, parts, tmp_path):
    stream = JOBS[name]()
    local, stats = stream.collect(), stream.write_parquet(tmp_path / "out", engine="ray")
    written = pq.read_table(tmp_path / "out")
    assert (written.column_names, bag(written)) == (local.to_arrow().column_names, bag(local.to_arrow()))
    assert counts(stats) == counts(local.stats)
    assert len(list((tmp_path / "out").iterdir())) == parts
    with pytest.raises(FileExistsError, match="new or empty"):
        stream.write_csv(tmp_path / "out", engine="ray")


def test_late_rows_reach_the_callers_function_and_warning(tmp_path):
    local, remote = [], []
    keyed().window("10s").on_late(local.append).count().collect()
    keyed().window("10s").on_late(remote.append).count().write_csv(tmp_path / "a", engine="ray")
    assert bag(remote) == bag(local) != []
    with warnings.catch_warnings(record=True, action="always") as caught:
        keyed().window("10s").count().write_jsonl(tmp_path / "b", engine="ray")
    assert [str(each.message) for each in caught if f"{len(local):,} late rows" in str(each.message)]


def test_types_and_bad_rows_are_those_of_the_whole_input(tmp_path):
    (tmp_path / "a.csv").write_text("time,uid,money\n" + "".join(f"{n},{n % 9},1\n" for n in range(40_000)))
    (tmp_path / "b.csv").write_text("time,uid,money\n40000,007,2.5\n99000,7,oops\n40001,7,1\n")
    (tmp_path / "c.csv").write_text("time,uid,money\n40002,7,1\n")
    stream = keyed(read=et.read_csv, paths=tmp_path / "*.csv").window("10s").sum("money")
    with pytest.raises(et.DataError, match=r"b\.csv, line 3, column 'money'"):
        stream.write_csv(tmp_path / "out", engine="ray")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv", "c.csv"]
    remote, local = stream.collect(engine="ray", on_bad_row="skip"), stream.collect(on_bad_row="skip")
    assert (remote.to_list(), remote.rejected.to_list()) == (local.to_list(), local.rejected.to_list())
    assert counts(remote.stats) == (40_004, 0, 1, len(local))


def test_a_users_exception_comes_back_as_it_is():
    with pytest.raises(KeyError) as raised:
        keyed().window("10s").apply(lambda key, window, rows: rows[0]["price"]).collect(engine="ray")
    assert (type(raised.value), raised.value.args) == (KeyError, ("price",))
    lock = threading.Lock()
    with pytest.raises(et.PlanError, match="picklable"):
        orders().filter(lambda row: lock.locked()).collect(engine="ray")


KILLED = {
    "tumbling": lambda hook: orders().map_batches(hook).key_by("uid").window("10s").sum("money"),
    "sliding": lambda hook: orders().map_batches(hook).key_by("uid").window(et.sliding("9s", every="3s")).count(),
    "sql": lambda hook: et.sql(TOTALS, t=orders().map_batches(hook)),
    "session": lambda hook: orders().map_batches(hook).key_by("uid").window(et.session("1s")).count(),
    "while_firing": lambda hook: keyed().window(et.session("1s")).apply(lambda key, window, rows: hook(len(rows))),
}


@pytest.mark.parametrize("job", KILLED.values(), ids=list(KILLED))
def test_a_node_that_is_killed_mid_run_loses_and_repeats_nothing(job, cluster, tmp_path):
    victim, caught, deadline = cluster.second.node_id, tmp_path / "caught", time.time() + 60

    def stall(value):
        if ray.get_runtime_context().get_node_id() == victim:
            caught.touch()
            time.sleep(60)
        # The other node must not do all the work before the victim has had any.
        while not caught.exists() and time.time() < deadline:
            time.sleep(0.01)
        return value

    def kill():
        while not caught.exists() and not over.wait(0.01):
            pass
        cluster.remove_node(cluster.second, allow_graceful=False)

    over, killer = threading.Event(), threading.Thread(target=kill)
    killer.start()
    try:
        stats = job(stall).write_parquet(tmp_path / "out", engine="ray", threads=6)
    finally:
        over.set()
        killer.join()
        cluster.second = cluster.add_node(num_cpus=1, object_store_memory=200 << 20)
    local = job(lambda value: value).collect()
    assert caught.exists()
    assert bag(pq.read_table(tmp_path / "out")) == bag(local.to_arrow())
    assert counts(stats) == counts(local.stats)
