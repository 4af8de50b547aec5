"""The progress line. The command is kept busy by a report that it cannot write until the test reads it."""

import fcntl
import os
import pty
import re
import select
import struct
import termios

import pytest

ERASE = b"\r\x1b[K"


class Terminal:
    def __init__(self, columns):
        self.reader, self.writer = pty.openpty()
        fcntl.ioctl(self.writer, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self.seen = b""

    def read_until(self, pattern):
        while not re.search(pattern, self.seen):
            assert select.select([self.reader], [], [], 120)[0], self.seen
            self.seen += os.read(self.reader, 4096)

    def read_the_rest(self):
        os.write(self.writer, b"<end>")
        self.read_until(b"<end>")
        os.close(self.reader), os.close(self.writer)
        return self.seen.removesuffix(b"<end>")


@pytest.fixture
def start_stalled(start_ferrule, tmp_path):
    def start(name, stderr, *flags, term="xterm"):
        os.mkfifo(tmp_path / name)
        words = ["perf", "--test", "--cpu", "-n", 1, "--report", tmp_path / name, *flags]
        return start_ferrule(*words, env={"TERM": term}, stderr=stderr)

    return start


def test_only_a_terminal_that_wants_it_gets_the_line(start_stalled, tmp_path):
    dumb, quiet, usual = Terminal(80), Terminal(80), Terminal(80)
    with (tmp_path / "log").open("wb") as log:
        processes = {
            "file": start_stalled("file", log),
            "dumb": start_stalled("dumb", dumb.writer, term="dumb"),
            "quiet": start_stalled("quiet", quiet.writer, "--log-level", "warn"),
        }
    for process in processes.values():
        process.stdout.readline()
    # By the time that this one has drawn, the others have lasted longer.
    processes["usual"] = start_stalled("usual", usual.writer)
    usual.read_until(rb"\r\[\d+ s\] perf")
    for name, process in processes.items():
        (tmp_path / name).read_text()
        assert "\x1b" not in process.communicate()[0] and process.returncode == 0
    assert b"\x1b" not in (tmp_path / "log").read_bytes() + dumb.read_the_rest() + quiet.read_the_rest()
    seen = usual.read_the_rest()
    assert seen.endswith(ERASE) and min(map(int, re.findall(rb"\[(\d+) s\]", seen))) >= 2


def test_it_says_the_stage_and_fits_the_width(start_ferrule):
    terminal = Terminal(30)
    # Each run takes a millisecond or so.
    words = ["time", "--test", "--ref", "--input-dim", "@a", 64, 64, "@b", 64, 64, "-n", 1_000_000]
    with start_ferrule(*words, env={"TERM": "xterm"}, stderr=terminal.writer) as process:
        terminal.read_until(rb"time: timing runs \d.*\x1b\[K")
        process.kill()
    drawn = re.findall(r"\r(\[.*?)\x1b\[K", terminal.read_the_rest().decode())
    assert max(map(len, drawn)) == 29 and drawn[-1].endswith("…")


def test_an_error_starts_on_a_clean_line(start_stalled, tmp_path):
    terminal = Terminal(80)
    process = start_stalled("report", terminal.writer, "--html", tmp_path / "absent" / "page.html")
    terminal.read_until(rb"s\] perf")
    (tmp_path / "report").read_text()
    process.communicate()
    assert ERASE + b"error: " in terminal.read_the_rest()
