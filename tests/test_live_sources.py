import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import ebbtide as et

NAMES = ["time", "uid", "money"]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def values(job, name, count):
    wait_until(lambda: len(job.result()) >= count)
    return [row[name] for row in job.result().to_list()]


def totals(orders):
    return orders.with_event_time("time", unit="ms", delay=0).key_by("uid").window("10s").sum("money")


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        yield server


def served(server, stream, *packets, **options):
    """The result of `stream` when the server sends `packets` one by one and closes."""
    with stream.start(**options) as job:
        with server.accept()[0] as peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for packet in packets:
                peer.sendall(packet)
                time.sleep(0.002)
        return job.wait()


def test_a_window_fires_while_the_socket_is_open(server):
    with totals(et.read_socket(*server.getsockname(), names=NAMES)).start() as job, server.accept()[0] as peer:
        peer.sendall(b"1000,7,5 \n2000,7,2.5\n3000,007,1\n10000,7,1\n")
        assert (values(job, "uid", 2), values(job, "money", 2)) == (["007", "7"], [1.0, 7.5])


def test_lines_may_be_split_anywhere(server):
    text = "time,uid,money\r\n1000,zoë,5\r\n2000,zoë,2.5".encode()
    result = served(server, totals(et.read_socket(*server.getsockname())), *(bytes([byte]) for byte in text))
    assert [(row["uid"], row["money"]) for row in result.to_list()] == [("zoë", 7.5)]


def test_a_bad_first_line_or_an_open_quote_spoils_only_its_own_line(server):
    lines = [b"hello\n", b"1000,a,5\n", b'1500,"a,1\n1600,a,lots\n2000,a,2\n']
    result = served(server, totals(et.read_socket(*server.getsockname(), names=NAMES)), *lines, on_bad_row="skip")
    assert [row["money"] for row in result.to_list()] == [7.0]
    assert [row["line"] for row in result.rejected.to_list()] == [1, 3, 4]


def test_json_keeps_whole_keys_and_passes_over_unused_ones(server):
    lines = [b'{"time": 1, "uid": 7, "money": 5}\n', b'{"time": 2, "uid": 7, "money": 2.5, "note": []}\n']
    [row] = served(server, totals(et.read_socket(*server.getsockname(), format="jsonl")), *lines).to_list()
    assert repr((row["uid"], row["money"])) == "(7, 7.5)"


def test_sql_keeps_whole_keys_of_json_too(server):
    orders = et.read_socket(*server.getsockname(), format="jsonl").with_event_time("ts", unit="ms", delay=0)
    query = et.sql("SELECT uid, SUM(money) total FROM t GROUP BY TUMBLE(ts, INTERVAL '1' SECOND), uid", t=orders)
    lines = [b'{"ts": 1, "uid": 7, "money": 5}\n', b'{"ts": 2, "uid": 7, "money": 2.5}\n']
    assert repr(served(server, query, *lines).to_list()) == repr([{"uid": 7, "total": 7.5}])


def test_text_gives_each_line_as_it_is(server):
    result = served(server, et.read_socket(*server.getsockname(), format="text"), b' 007, "a\r\n\n1')
    assert result.to_list() == [{"line": ' 007, "a'}, {"line": ""}, {"line": "1"}]


def test_a_peer_that_breaks_off_raises(server):
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(et.read_socket(*server.getsockname(), names=NAMES).collect)
        with server.accept()[0] as peer:
            peer.sendall(b"1000,a,5")
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with pytest.raises(ConnectionResetError, match=r"127\.0\.0\.1"):
            run.result(20)


def test_a_refused_connection_names_the_address():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError, match=r"127\.0\.0\.1:\d+"):
            et.read_socket(*unheard.getsockname(), names=NAMES).collect()


def test_a_misspelt_column_raises_before_connecting(server):
    with pytest.raises(et.PlanError, match="Did you mean 'uid'"):
        et.read_socket(*server.getsockname(), names=NAMES).key_by("uuid")


def test_a_slow_consumer_slows_the_peer(server):
    def flood():
        with server.accept()[0] as peer:
            peer.settimeout(0.3)
            with pytest.raises(TimeoutError):
                peer.sendall(b"a line\n" * 10_000_000)

    with ThreadPoolExecutor(1) as pool:
        flooding = pool.submit(flood)
        lines = iter(et.read_socket(*server.getsockname(), format="text"))
        assert next(lines) == {"line": "a line"}
        flooding.result(20)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "app.csv").write_text("k,n\na,1\n")
    return tmp_path / "app.csv"


def test_follow_waits_for_the_rest_of_a_line(log):
    log.write_text("")
    with et.read_csv(log, follow=True).start() as job:
        for part in ("k", ",n\n", "a,1\nb,2", "5\n"):
            append(log, part)
            time.sleep(0.03)
        assert values(job, "n", 2) == [1, 25]


def test_follow_drains_a_rotated_file_before_its_successor(log):
    with et.read_csv(log, follow=True).start() as job:
        values(job, "n", 1)
        append(log.rename(log.with_suffix(".old")), "b,2")
        log.write_text("k,n\nc,3\n")
        assert values(job, "n", 3) == [1, 2, 3]


@pytest.mark.parametrize("rows", ["b,2\n", "b,2\nc,3\n"], ids=["as long", "longer"])
def test_follow_starts_again_after_truncation(log, rows):
    with et.read_csv(log, follow=True).start() as job:
        values(job, "n", 1)
        log.write_text("k,n\n" + rows)
        assert values(job, "n", 2)[:2] == [1, 2]


def test_follow_goes_on_to_new_files_of_a_pattern(tmp_path):
    append(tmp_path / "1.jsonl", '{"n": 1}\n')
    with et.read_jsonl(tmp_path / "*.jsonl", follow=True).start() as job:
        values(job, "n", 1)
        append(tmp_path / "1.jsonl", '{"n": 2}\n')
        append(tmp_path / "2.jsonl", '{"n": 3}\n')
        assert values(job, "n", 3) == [1, 2, 3]


@pytest.mark.parametrize(
    ("writer", "read"),
    [
        ("write_csv", lambda path: path.read_text().count("\n") - 1),
        ("write_parquet", lambda path: len(pq.read_table(path))),
    ],
)
def test_live_results_can_be_read_as_they_fire(server, tmp_path, writer, read):
    out, stream = tmp_path / "out", totals(et.read_socket(*server.getsockname(), names=NAMES))
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(getattr(stream, writer), out)
        with server.accept()[0] as peer:
            peer.sendall(b"1000,a,5\n10000,a,1\n")
            wait_until(lambda: read(out) == 1)
        assert run.result(20).rows_out == read(out) == 2


def test_follow_drops_a_half_written_line_when_the_file_is_truncated(log):
    append(log, "b,2")
    with et.read_csv(log, follow=True).start() as job:
        values(job, "n", 1)
        log.write_text("k,n\nc,3\n")
        assert values(job, "n", 2) == [1, 3]


@pytest.mark.parametrize(
    ("options", "first", "line"),
    [
        ({"names": NAMES}, b"\xef\xbb\xbf", b"1,a,5\n"),
        ({"names": NAMES}, b"hello;world\n", b"1,a,5\n"),
        ({"format": "jsonl"}, b"\xef\xbb\xbf", b'{"time":1,"uid":"a","money":5}\n'),
        ({"format": "jsonl"}, b'{"time":1,"uid":"a","money":"lots"}\n', b'{"time":1,"uid":"a","money":5}\n'),
    ],
)
def test_what_comes_before_the_first_good_line_does_not_spoil_it(server, options, first, line):
    result = served(server, totals(et.read_socket(*server.getsockname(), **options)), first, line, on_bad_row="skip")
    assert [row["money"] for row in result.to_list()] == [5.0]


def clicks(path, **options):
    return et.read_csv(path, follow=True).with_event_time("t", unit="s", delay=0, **options)


def test_idle_fires_the_last_window_of_a_followed_file(tmp_path):
    (tmp_path / "clicks.csv").write_text("t\n1\n1\n")
    with clicks(tmp_path / "clicks.csv", idle="50ms").window_all("100ms").count().start() as job:
        assert values(job, "count", 1) == [2]


def test_an_input_that_holds_the_watermark_still_is_named(tmp_path, recwarn):
    """The warnings come after 30 s, so both kinds are awaited at once."""
    for name, second in [("ahead", 100), ("silent", 1), ("stuck", 1)]:
        (tmp_path / name).write_text(f"t\n{second}\n")
    ahead, silent, stuck = (clicks(tmp_path / name) for name in ("ahead", "silent", "stuck"))
    first, second = (ahead.union(behind).window_all("10s").count() for behind in (silent, stuck))
    with first.start(), second.start(), (tmp_path / "stuck").open("a", buffering=1) as file:
        for _ in range(600):
            if len(recwarn) < 2:
                file.write("1\n")
                time.sleep(0.1)
    messages = sorted(str(warning.message) for warning in recwarn)
    assert len(messages) == 2
    assert "silent has sent nothing new for 30 s" in messages[0]
    assert "stuck has sent no later time for 30 s" in messages[1]
