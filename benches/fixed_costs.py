"""What ebbtide costs before any work: the import, a tiny job, and how long Ctrl-C takes to stop a run.

Run with `python benches/fixed_costs.py`, on a release build.
"""

import signal
import subprocess
import sys
import time
import timeit
from statistics import median

import numpy as np
import pyarrow as pa

import ebbtide as et

IMPORT = "import time; start = time.perf_counter(); import ebbtide; print(time.perf_counter() - start)"


def orders(rows: int) -> pa.Table:
    numbers = np.arange(rows)
    return pa.table({"time": pa.array(numbers * 100, "timestamp[ms]"), "uid": numbers % 10, "money": numbers / 4})


def totals(table: pa.Table) -> et.Stream:
    return et.stream(table).with_event_time("time", delay="5s").key_by("uid").window("10s").sum("money")


def seconds_to_stop(stream: et.Stream, after: float) -> float:
    due = time.perf_counter() + after
    signal.setitimer(signal.ITIMER_REAL, after)
    try:
        while True:
            stream.collect()
    except KeyboardInterrupt:
        return time.perf_counter() - due


def main() -> None:
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(21)]
    print(f"import ebbtide: {median(imports) * 1e3:.1f} ms")

    small = orders(1_000)
    best = min(timeit.repeat(lambda: totals(small).collect(), number=200, repeat=10)) / 200
    print(f"build and run a job of 1,000 rows: {best * 1e6:.0f} µs")

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    long = totals(pa.concat_tables([orders(1_000_000).set_column(0, "time", pa.repeat(small["time"][0], 10**6))] * 500))
    print(f"slowest of 20 interrupts: {max(seconds_to_stop(long, 0.1 + n / 200) for n in range(20)) * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
