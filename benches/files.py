"""Time JSON Lines input and the writers beside their peers, and the delay from a socket's line to its result.

python benches/files.py [--rows N]

race.py times CSV, Parquet and dicts as input. The exit status is 1 if an answer differs or a goal is missed.
"""

import argparse
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
from workloads import Workload

import ebbtide as et


def best(run: Callable[[], object]) -> float:
    spent: list[float] = []
    while len(spent) < 3 or sum(spent) < 1:
        start = time.perf_counter()
        run()
        spent.append(time.perf_counter() - start)
    return min(spent)


def compare(name: str, goal: float, ours: Callable[[], object], **peers: Callable[[], object]) -> bool:
    own, times = best(ours), {peer: best(run) for peer, run in peers.items()}
    lead = min(times.values()) / own
    shown = "  ".join(f"{who} {seconds * 1000:7.1f} ms" for who, seconds in ({"ebbtide": own} | times).items())
    print(f"{name:15}{shown}  {lead:.2f}x of {goal:g}x", flush=True)
    return lead >= goal


def reading(frame: pl.DataFrame, path: Path) -> bool:
    frame.write_ndjson(path)

    def ours() -> pl.DataFrame:
        orders = et.read_jsonl(path).with_event_time("ts", delay="5s")
        return orders.key_by("uid").window("10s").sum("money").collect().to_polars()

    def polars() -> pl.DataFrame:
        windows = pl.scan_ndjson(path, schema=frame.schema).group_by("uid", pl.col("ts").dt.epoch("ms") // 10_000)
        return windows.agg(pl.col("money").sum()).collect(engine="streaming")

    def duck() -> pl.DataFrame:
        return duckdb.sql(
            f"SELECT uid, epoch_ms(ts::TIMESTAMP) // 10000, sum(money) money FROM '{path}' GROUP BY ALL"
        ).pl()

    agree = len({tuple(run()["money"].sort()) for run in (ours, polars, duck)}) == 1
    if not agree:
        print("read_jsonl: the answers differ")
    return compare("read_jsonl", 2, ours, polars=polars, duckdb=duck) and agree


def writing(frame: pl.DataFrame, path: Path) -> bool:
    stream = et.stream(frame)
    peers = {
        "write_csv": frame.write_csv,
        "write_jsonl": frame.write_ndjson,
        "write_parquet": partial(frame.write_parquet, compression="snappy"),
    }
    met = [
        compare(name, 1, partial(getattr(stream, name), path), polars=partial(peer, path))
        for name, peer in peers.items()
    ]
    return all(met)


def delay(lines: int = 5000) -> bool:
    """Each line closes the window of the one before it."""
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        orders = et.read_socket(*server.getsockname(), names=["time", "uid", "money"])
        results = iter(orders.with_event_time("time", unit="s", delay=0).key_by("uid").window("1s").sum("money"))
        arrivals = pool.submit(lambda: [time.perf_counter() for _ in results])
        sent = []
        with server.accept()[0] as peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for second in range(lines):
                time.sleep(0.001)
                sent.append(time.perf_counter())
                peer.sendall(b"%d,u1,5\n" % second)
        delays = [(result - line) * 1000 for line, result in zip(sent[1:], arrivals.result()[:-1], strict=True)]
    shares = statistics.quantiles(delays, n=100)
    print(f"{'socket delay':15}median {shares[49]:.3f} ms  99% under {shares[98]:.3f} ms of 1 ms")
    return shares[98] < 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000)
    frame = pl.DataFrame(Workload(rows=parser.parse_args().rows).table())
    with tempfile.TemporaryDirectory() as folder:
        return int(not all([reading(frame, Path(folder, "in.jsonl")), writing(frame, Path(folder, "out")), delay()]))


if __name__ == "__main__":
    sys.exit(main())
