"""The scripts under examples/, run as a user would run them."""

import socket
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
TOTALS = [
    "+I[u1, 15.0, 1970-01-01T00:00, 1970-01-01T00:00:10]\n",
    "+I[u2, 11.0, 1970-01-01T00:00, 1970-01-01T00:00:10]\n",
    "+I[u2, 6.0, 1970-01-01T00:00:10, 1970-01-01T00:00:20]\n",
]


def test_orders_prints_flinks_lines(tmp_path):
    run = subprocess.run([sys.executable, EXAMPLES / "orders.py"], cwd=tmp_path, capture_output=True, text=True)
    lines = run.stdout.splitlines(keepends=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert lines[:3] == TOTALS
    assert "u2   1970-01-01 00:00:10  1970-01-01 00:00:20    6.0\n" in lines
    assert "+I[u1, 5.0, 1969-12-31T23:59:52, 1970-01-01T00:00:02]\n" in lines


def test_socket_results_appear_while_the_socket_is_open():
    lines = (EXAMPLES / "orders.csv").read_bytes().splitlines(keepends=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        command = [sys.executable, EXAMPLES / "orders_socket.py", str(server.getsockname()[1])]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
            with server.accept()[0] as peer:
                peer.sendall(b"".join(lines[:5]))
                assert [script.stdout.readline(), script.stdout.readline()] == TOTALS[:2]
                peer.sendall(b"".join(lines[5:]))
            assert script.stdout.readlines() == TOTALS[2:]
        assert script.returncode == 0
