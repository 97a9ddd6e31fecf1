import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from sensmap import SensmapError
from sensmap.survey import workers
from sensmap.survey.workers import open_workers
from tests.survey.fields import RADIUS, run, write_pointing

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def write_chain(folder, count):
    return [write_pointing(folder, f"p{n}", dec=1.5 * n * RADIUS) for n in range(count)]


def report(job, threads):
    if job == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return job, threads


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_processes_give_the_serial_result(tmp_path):
    rows = write_chain(tmp_path, 3)
    serial, parallel = (run(tmp_path, rows, f"out{n}", overlap="joint", threads=n) for n in (1, 2))
    assert_array_equal(parallel.coverage["FLUX"], serial.coverage["FLUX"])


def test_tasks_share_the_cores_and_a_death_is_explained():
    with open_workers(None, 2, progress=False) as local:
        assert local.run(report, range(40), "jobs") == [(job, 1) for job in range(40)]
        assert local.run(report, [0], "jobs") == [(0, 2)]
        with pytest.raises(SensmapError, match="a worker was killed"):
            local.run(report, [0, "die"], "jobs")


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent, pytest.raises(SensmapError, match="cannot connect"):
        silent.bind(("127.0.0.1", 0))
        run(tmp_path, write_chain(tmp_path, 1), scheduler=f"127.0.0.1:{silent.getsockname()[1]}")
    assert not (tmp_path / "out").exists()


def test_a_cluster_survives_the_death_of_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    rows = write_chain(tmp_path, 12)
    expected = run(tmp_path, rows, "local", overlap="any")
    work, killed = tmp_path / "out/.sensmap-work", []
    with ExitStack() as stack:

        def start(*words):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", "address"],
                cwd=tmp_path,
                env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        # Should this process die, the scheduler stops when idle, and takes its workers along.
        start("scheduler", "--port", "0", "--idle-timeout", "120s")
        options = ["--no-nanny", "--death-timeout", "60", "--local-directory", tmp_path]
        victim, _ = (start("worker", "--nthreads", count, *options) for count in "12")
        address = {"scheduler_file": str(tmp_path / "address"), "set_as_default": False}
        wait_for((tmp_path / "address").exists)
        client = stack.enter_context(distributed.Client(**address))
        client.wait_for_workers(2, timeout=120)

        def kill():
            wait_for(lambda: any(work.glob("[!.]*")))
            victim.kill()
            killed.append(len(list(work.glob("[!.]*"))))

        killer = threading.Thread(target=kill, daemon=True)
        killer.start()
        survey = run(tmp_path, rows, overlap="any", scheduler=client.scheduler.address)
        killer.join()
        assert 0 < killed[0] < 2 * len(rows)
        assert len(client.nthreads()) == 1
        assert_array_equal(survey.coverage["FLUX"], expected.coverage["FLUX"])
        assert survey.mosaics[0].read_bytes() == expected.mosaics[0].read_bytes()

        with open_workers(client, 8, progress=False) as cluster:
            assert cluster.run(dict, [{}], "jobs") == [{"threads": 1}]
        (tmp_path / "p3_e.fits").unlink()
        with pytest.raises(SensmapError, match=r"p3_e\.fits: no such file"):
            run(tmp_path, rows[2:4], "bad", scheduler=client)
