"""Times a job with a million open keys, with a checkpoint every 10 s and with none.

python checkpoints.py [WINDOW ...]
"""

import cProfile
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from workloads import Workload

import ebbtide as et

KEYS = 1_000_000
SECONDS = 22
# The largest share of throughput that checkpoints may cost.
GOAL = 0.05
# The rows span 20 s, and every window stays open to the end.
WINDOWS = {"tumbling": et.tumbling("1h"), "sliding": et.sliding("20s", every="4s"), "session": et.session("1m")}


def measure(name: str, rows: pa.Table, folder: Path) -> None:
    def job(repeats: int) -> et.Stream:
        stream = et.stream(pa.concat_tables([rows] * repeats)).with_event_time("ts", delay="1m")
        return stream.key_by("uid").window(WINDOWS[name]).sum("money")

    _cold, once, often = (job(repeats).write_parquet(folder / "trial.parquet").seconds for repeats in (1, 1, 21))
    stream = job(round(SECONDS * 20 / (often - once)))
    plain = stream.write_parquet(folder / "plain.parquet", progress=False)
    # Two long runs can differ by more than the cost sought, so the pauses are also timed by themselves.
    with cProfile.Profile() as profile:
        saved = stream.write_parquet(folder / "parts", checkpoint=folder / "kept", progress=False)
    [commits] = [call for call in profile.getstats() if "'commit'" in str(call.code)]
    # The first checkpoint and the last hold no windows.
    pause = commits.totaltime / max(commits.callcount - 2, 1)
    print(
        f"{name:9} {plain.rows_in / plain.seconds / 1e6:5.1f}M rows/s plain, "
        f"{saved.rows_in / saved.seconds / 1e6:5.1f}M with checkpoints; "
        f"each pauses for {pause * 1000:.0f} ms, {pause / (pause + 10):.1%} of the time (goal: under {GOAL:.0%})"
    )


def main() -> None:
    rows = Workload(rows=5 * KEYS, keys=KEYS, rows_per_second=KEYS // 4).table()
    for name in sys.argv[1:] or WINDOWS:
        # The system's temporary folder may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
            measure(name, rows, Path(folder))


if __name__ == "__main__":
    main()
