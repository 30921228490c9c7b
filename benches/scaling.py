"""How time and memory grow with the rows, what a second thread gives, and the distance from a plain scan.

python scaling.py
"""

import subprocess
import sys
import tempfile
import timeit
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from workloads import WORKLOADS

import ebbtide as et

WINDOWS = {
    "tumbling": et.tumbling("10s"),
    "sliding": et.sliding("10s", every="5s"),
    "cumulating": et.cumulating("10s", every="5s"),
    "session": et.session("5s"),
}
GROUP = 100_000


def best(run: Callable[[], object]) -> float:
    return min(timeit.repeat(run, number=1, repeat=7))


def scan(table: pa.Table) -> float:
    """The time that two threads take to read each byte of `table` once."""
    buffers = [buffer for column in table.columns for chunk in column.chunks for buffer in chunk.buffers() if buffer]
    words = [np.frombuffer(buffer, np.uint64, len(buffer) // 8) for buffer in buffers]
    halves = list(zip(*(np.array_split(each, 2) for each in words), strict=True))
    with ThreadPoolExecutor(2) as pool:
        return best(lambda: list(pool.map(lambda half: [each.max() for each in half], halves)))


def threads() -> None:
    for name in ("tumble", "tumble_1m_keys", "slide_5", "session"):
        job = WORKLOADS[name]
        window = et.session(f"{job.gap_ms}ms") if job.gap_ms else WINDOWS["sliding" if job.slide_ms else "tumbling"]
        table = job.table()
        stream = et.stream(table).with_event_time("ts", delay="5s").key_by("uid").window(window).sum("money")
        one, two = (best(partial(stream.collect, threads=count)) for count in (1, 2))
        print(f"{name:15} one thread {one * 1000:6.1f} ms  two {two * 1000:6.1f} ms  {one / two:.2f}x", end="  ")
        print(f"plain scan {scan(table) * 1000:.1f} ms", flush=True)


def stream_results(name: str, path: str) -> None:
    """Runs in a process of its own, and prints the seconds and the peak memory in kB."""
    stream = et.read_parquet(path).with_event_time("ts", delay="1s").key_by("uid").window(WINDOWS[name]).sum("money")
    seconds = min(timeit.repeat(lambda: deque(stream.batches(), 0), number=1, repeat=2))
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(seconds, peak.split()[1])


def growth(folder: str) -> None:
    """Each key appears once, and 10,000 come in a second."""
    sizes = (3_000_000, 30_000_000)
    for rows in sizes:
        uid = np.arange(rows)
        table = pa.table({"ts": pa.array(uid // 10, pa.timestamp("ms")), "uid": uid, "money": uid % 100 / 4})
        pq.write_table(table, f"{folder}/{rows}", row_group_size=GROUP)
    for name in WINDOWS:
        outputs = (subprocess.check_output([sys.executable, __file__, name, f"{folder}/{rows}"]) for rows in sizes)
        (time, peak), (more_time, more_peak) = (map(float, output.split()) for output in outputs)
        print(f"{name:15} ten times the rows: {more_time / time:.1f}x the time ({more_time:.2f} s),", end=" ")
        print(f"{more_peak / peak:.2f}x the memory ({more_peak / 1024:.0f} MB)", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        stream_results(*sys.argv[1:])
    else:
        threads()
        with tempfile.TemporaryDirectory() as folder:
            growth(folder)
