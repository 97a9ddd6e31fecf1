import signal
import subprocess
import sys

import pytest

from sensmap.cli.running import run_command

SCRIPT = """
import ctypes, os, signal, sys, time
from sensmap.cli.running import run_command
from sensmap.io.atomic import atomic_write

def ctrl_c():
    signal.raise_signal(signal.SIGINT)

def terminated():
    signal.raise_signal(signal.SIGTERM)

def in_a_callback():
    ctypes.CFUNCTYPE(None)(ctrl_c)()
    time.sleep(5)

def disguised():
    try:
        ctrl_c()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def worker_terminated():
    if not os.fork():
        terminated()
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 128 + signal.SIGTERM

def work():
    with atomic_write(sys.argv[1]) as temporary:
        temporary.write_text("new")
        globals()[sys.argv[2]]()

signal.signal(signal.SIGINT, getattr(signal, sys.argv[3]))
sys.exit(run_command("tool", work))
"""


def write_during(event, folder, handler="default_int_handler"):
    """The exit status, stderr and output file of a command to which `event` happens."""
    output = folder / "out"
    output.write_text("old")
    command = [sys.executable, "-c", SCRIPT, output, event, handler]
    run = subprocess.run(command, capture_output=True, text=True)
    return run.returncode, run.stderr, output.read_text()


@pytest.mark.parametrize("event", ["ctrl_c", "terminated", "in_a_callback", "disguised"])
def test_a_stop_is_one_line_and_leaves_nothing(tmp_path, event):
    assert write_during(event, tmp_path) == (130, "tool: error: interrupted\n", "old")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_background_job_still_ignores_ctrl_c(tmp_path):
    assert write_during("ctrl_c", tmp_path, "SIG_IGN") == (0, "", "new")


def test_a_worker_dies_without_disturbing_its_parent(tmp_path):
    assert write_during("worker_terminated", tmp_path) == (0, "", "new")


def test_the_callers_handlers_come_back():
    def handlers():
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), sys.unraisablehook

    before = handlers()
    assert run_command("tool", lambda: None) == 0
    assert handlers() == before
