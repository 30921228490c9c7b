"""Runs a Python command where Ray can reach nothing but loopback: `python ray_sandbox.py ARGUMENTS`.

Ray looks for cloud metadata services and a public DNS server as it starts, even with usage statistics off.
"""

import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def unshare():
    """The processes have a namespace of their own too, so that none outlives the command."""
    rights = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", *rights]


def is_possible():
    return bool(shutil.which("unshare")) and subprocess.run([*unshare(), "true"], capture_output=True).returncode == 0


def require_sandbox():
    if [name for _, name in socket.if_nameindex()] != ["lo"] or "RAY_USAGE_STATS_REPORT_URL" not in os.environ:
        raise SystemExit("this starts Ray, so run it through tests/ray_sandbox.py")


def run_inside(arguments):
    import fcntl

    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        }
        return subprocess.call([sys.executable, *arguments], env=os.environ | settings)


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        sys.exit(run_inside(sys.argv[2:]))
    os.execvp("unshare", [*unshare(), sys.executable, __file__, "--inside", *sys.argv[1:]])
