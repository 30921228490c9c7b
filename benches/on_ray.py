"""Times a Parquet job on two Ray nodes beside the local run and Ray Data, and measures what is shuffled.

    python tests/ray_sandbox.py benches/on_ray.py [--rows N]

The exit status is 1 if an answer differs or a goal is missed.
"""

import argparse
import dataclasses
import logging
import os
import sys
import tempfile
import timeit
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import ray
from ray.cluster_utils import Cluster
from workloads import Workload

import ebbtide as et
from ebbtide._ray.run import ClusterRun

FILE = Workload(rows=10_000_000)
SLOWDOWN, LEAD = 1.5, 3


def write(folder: str, rows: int) -> None:
    for number in range(rows // FILE.rows):
        table = dataclasses.replace(FILE, seed=number).table()
        later = pa.scalar(number * FILE.rows * 1000 // FILE.rows_per_second, pa.duration("ms"))
        pq.write_table(table.set_column(0, "ts", pc.add(table["ts"], later)), f"{folder}/{number:04}.parquet")


def ray_data(folder: str) -> pa.Table:
    def windowed(batch: pa.Table) -> pa.Table:
        return batch.set_column(0, "window", pc.divide(batch["ts"].cast("int64"), 10_000))

    rows = ray.data.read_parquet(folder).map_batches(windowed, batch_format="pyarrow", batch_size=None)
    return pa.concat_tables(ray.get(rows.groupby(["uid", "window"]).sum("money").to_arrow_refs()))


def shuffled(stream: et.Stream) -> float:
    run = ClusterRun(stream, None, "raise", None)
    while run.advance() is not None:
        pass
    return run.bytes_shuffled / run.counts()[0]


def compare(folder: str, with_ray_data: bool) -> bool:
    keyed = et.read_parquet(folder).with_event_time("ts", delay="5s").key_by("uid")
    jobs = {"tumbling": keyed.window("10s").sum("money"), "session": keyed.window(et.session("500ms")).sum("money")}
    slowdowns, passed = {}, True
    for name, job in jobs.items():
        expected = job.collect(progress=False).to_arrow()
        passed &= job.collect(engine="ray", progress=False).to_arrow() == expected
        local, remote = (
            min(timeit.repeat(lambda job=job, engine=engine: job.collect(engine=engine), number=1, repeat=3))
            for engine in ("local", "ray")
        )
        slowdowns[name] = remote / local
        print(f"{name:9} local {local:.2f} s  Ray {remote:.2f} s  {remote / local:.2f}x", end="  ")
        print(f"{shuffled(job):.2f} bytes shuffled a row", flush=True)
        if name == "tumbling" and with_ray_data:
            started, theirs = timeit.default_timer(), ray_data(folder)
            lead = (timeit.default_timer() - started) / remote
            print(f"Ray Data  {lead * remote:.1f} s  {lead:.1f}x", flush=True)
            passed &= lead >= LEAD and theirs["sum(money)"].sort() == expected["money"].sort()
    print("goals met" if passed and slowdowns["tumbling"] <= SLOWDOWN else "an answer differs, or a goal is missed")
    return passed and slowdowns["tumbling"] <= SLOWDOWN


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--no-ray-data", action="store_true")
    args = parser.parse_args()
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from ray_sandbox import require_sandbox

    require_sandbox()
    node = {"num_cpus": max(1, (os.process_cpu_count() or 2) // 2), "object_store_memory": 4 << 30}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        ray.init(address=cluster.address, logging_level=logging.ERROR)
        with tempfile.TemporaryDirectory() as folder:
            write(folder, args.rows)
            return int(not compare(folder, not args.no_ray_data))
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main())
