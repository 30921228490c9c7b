"""Background jobs, `async for` and interruption."""

import asyncio
import itertools
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest
from jupyter_client.manager import start_new_kernel

import ebbtide as et


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(30)
        yield listening


def counts(server):
    lines = et.read_socket(*server.getsockname(), names=["time"])
    return lines.with_event_time("time", unit="s", delay=0).window_all("10s").count()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("ebbtide")]


def test_a_job_shows_results_so_far_and_stopping_closes_its_source(server):
    with counts(server).start() as job, server.accept()[0] as peer:
        peer.sendall(b"1\n2\n13\n")
        eventually(lambda: job.status().rows_in == 3)
        status = job.status()
        assert (job.running, status.rows_out, status.open_windows, status.next_window_end.second) == (True, 1, 1, 20)
        with pytest.raises(TimeoutError, match="1 window is open"):
            job.wait(0)
        assert [row["count"] for row in job.stop()] == [2]
        assert (job.running, our_threads(), peer.recv(1)) == (False, [], b"")


def test_a_live_source_warns_of_its_first_late_row_at_once(server, recwarn):
    with counts(server).start() as job, server.accept()[0] as peer:
        peer.sendall(b"30\n1\n")
        eventually(lambda: len(recwarn))
        peer.sendall(b"2\n")
        eventually(lambda: len(job.result().late) == 2)
    [warning] = recwarn
    assert "1 late row is in no result so far" in str(warning.message)


def test_a_jobs_failure_reaches_the_caller():
    def rows():
        yield {"n": 1}
        raise KeyError("mine")

    job = et.stream(rows()).start()
    with pytest.raises(KeyError, match="mine"):
        job.wait()
    assert "It failed with KeyError" in repr(job)


def test_async_for_leaves_the_loop_free_and_cancels_cleanly():
    async def main():
        connected, results = asyncio.Queue(), asyncio.Queue()

        async def consume(listener):
            async for row in counts(listener):
                results.put_nowait(row["count"])

        async with await asyncio.start_server(lambda *peer: connected.put_nowait(peer), "127.0.0.1", 0) as server:
            task = asyncio.create_task(consume(server.sockets[0]))
            reader, writer = await connected.get()
            writer.write(b"1\n2\n13\n")
            assert await results.get() == 2
            task.cancel()
            assert await reader.read() == b""
            writer.close()

    asyncio.run(asyncio.wait_for(main(), 30))
    eventually(lambda: not our_threads())


def test_async_for_runs_to_the_end_and_passes_errors_on():
    async def drain(times):
        return [row async for row in et.stream({"time": times}).with_event_time("time", unit="s")]

    assert len(asyncio.run(drain([1, 2]))) == 2
    with pytest.raises(et.DataError, match="row 2"):
        asyncio.run(drain([1, None]))


def test_an_endless_generator_can_be_stopped():
    with et.stream({"n": n} for n in itertools.count()).start() as job:
        eventually(lambda: len(job.result()))
    assert our_threads() == []


WAITING = "et.read_socket('127.0.0.1', {port}, names=['time']).collect()"
BUSY = "et.stream(itertools.repeat({{'t': 1}})).with_event_time('t', unit='s').window_all('1s').count().collect()"


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("run", [WAITING, BUSY], ids=["waiting", "busy"])
def test_ctrl_c_stops_a_run_and_leaves_no_thread(server, run):
    script = f"""
import itertools, os, signal
import ebbtide as et
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    print(flush=True)
    {run.format(port=server.getsockname()[1])}
except KeyboardInterrupt:
    print(len(os.listdir("/proc/self/task")))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "1\n"
        finally:
            child.kill()


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel()
    client.execute_interactive("import ebbtide as et", timeout=60)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_interrupting_a_cell_leaves_the_kernel_usable(kernel, server):
    manager, client = kernel
    client.execute(WAITING.format(port=server.getsockname()[1]), stop_on_error=False)
    with server.accept()[0]:
        manager.interrupt_kernel()
        assert client.get_shell_msg(timeout=30)["content"]["ename"] == "KeyboardInterrupt"
    reply = client.execute_interactive("assert len(et.stream([{'n': 1}]).collect()) == 1", timeout=30)
    assert reply["content"]["status"] == "ok"


def test_a_job_updates_its_display_in_place(kernel, server):
    _, client = kernel
    client.execute(f"job = et.read_socket('127.0.0.1', {server.getsockname()[1]}, format='text').start(); job")

    def shown(kind, text):
        while True:
            message = client.get_iopub_msg(timeout=30)
            if message["msg_type"] == kind and text in message["content"]["data"]["text/html"]:
                return message["content"]["transient"]["display_id"]

    with server.accept()[0] as peer:
        display = shown("display_data", "Running")
        peer.sendall(b"hello\n")
        assert shown("update_display_data", "hello") == display
    assert shown("update_display_data", "Finished") == display
    assert client.get_shell_msg(timeout=30)["content"]["status"] == "ok"


def test_other_threads_run_while_a_job_waits(server):
    def send():
        with server.accept()[0] as peer:
            peer.sendall(b"1\n2\n")

    sender = threading.Thread(target=send)
    sender.start()
    assert [row["count"] for row in counts(server).collect()] == [2]
    sender.join()
