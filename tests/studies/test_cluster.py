"""A real scheduler and two workers, each in a process of its own, on the loopback interface alone."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from distributed import Client

from quickstudy.cli import main
from quickstudy.runs.folder import Folder
from quickstudy.studies import cluster, shipping
from quickstudy.studies.manifest import FINISHED, OUTPUT
from quickstudy.studies.pool import Job

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, home):
        self.home, self.trap, self.processes = home, home / "trap", {}

    def start(self, *words):
        variables = os.environ | {"PLANT_TRAP": str(self.trap), "DASK_TEMPORARY_DIRECTORY": str(self.home)}
        variables["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
        process = subprocess.Popen([sys.executable, "-m", "dask", *words, *LOOPBACK], cwd=self.home, env=variables)
        self.processes[process.pid] = process


@pytest.fixture(scope="module")
def dask(lab, tmp_path_factory):
    dask = Dask(tmp_path_factory.mktemp("dask"))
    file = dask.home / "scheduler.json"
    try:
        dask.start("scheduler", "--port", "0", "--scheduler-file", file)
        dask.address = json.loads(lab.until(lambda: file.exists() and file.read_text()))["address"]
        for _ in range(2):
            dask.start("worker", dask.address, "--no-nanny", "--nthreads", "1", "--memory-limit", "0")
        with Client(dask.address, set_as_default=False) as dask.client:
            dask.client.wait_for_workers(2, timeout=180)
            listening = [one for pid in dask.processes for one in psutil.Process(pid).net_connections()]
            assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
            yield dask
    finally:
        for held in dask.home.glob("trap*"):
            held.unlink()
        for process in dask.processes.values():
            process.kill()
            process.wait()


def test_the_results_are_the_same_with_a_worker_killed_mid_run(lab, serial, dask):
    dask.trap.touch()
    with ThreadPoolExecutor() as threads:
        studied = threads.submit(lab.study, "out", seeds=2, scheduler=dask.address)
        held, pid = lab.caught(dask.trap)
        orphan = psutil.Process(pid)
        dask.processes[orphan.ppid()].kill()
        lab.until(lambda: len(dask.client.nthreads()) == 1)
        lab.release(held)
        result = studied.result(300)
    assert [lab.results(run.folder) for run in result.runs] == [lab.results(run.folder) for run in serial.runs[:2]]
    assert any("Resuming from step 50." in (run.folder / OUTPUT).read_text() for run in result.runs)
    assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE


def test_code_goes_to_a_worker_that_lacks_it_and_the_run_comes_back_in_legs(lab, serial, dask, monkeypatch):
    code = shutil.copytree(Path(lab.plant).parent, Path.cwd() / "code")
    pack, write, legs = shipping.packed, cluster.write_run, []

    def packed_and_gone(*arguments):
        payload = pack(*arguments)
        shutil.rmtree(code)
        return payload

    monkeypatch.setattr(shipping, "packed", packed_and_gone)
    monkeypatch.setattr(cluster, "write_run", lambda files, folder: (legs.append(set(files)), write(files, folder)))
    monkeypatch.setattr(cluster, "LEG_SECONDS", 0)
    dask.trap.touch()
    with ThreadPoolExecutor() as threads:
        names = dict(env="code/plant.py:Plant", algorithm="code/climber.py:Climber")
        studied = threads.submit(lab.study, "out", seeds=1, scheduler=dask.client, **names)
        lab.until(lambda: legs or next(dask.home.glob("trap-*"), None))
        monkeypatch.setattr(cluster, "LEG_SECONDS", 900)
        lab.release(lab.caught(dask.trap)[0])
        (run,) = studied.result(300).runs
    assert not run.error and lab.results(run.folder) == lab.results(serial.runs[0].folder)
    assert len(legs) > 1 and FINISHED not in legs[0] and "checkpoint.safetensors" in legs[0]
    assert json.loads((run.folder / "config.json").read_text())["env"] == f"{code}/plant.py:Plant"
    assert dask.client.status == "running"


def test_a_run_that_nobody_wants_stops_on_its_worker(lab, dask):
    options = dict(lab.options, env=lab.plant, algo=lab.climber, settings={}, env_args={}, exact_checkpoints=True)
    job = Job("endless", Path("run"), options | {"steps": 10**9, "checkpoint_seconds": 1e9})
    job.folder.mkdir()
    with ThreadPoolExecutor() as threads:
        threads.submit(cluster.Cluster(dask.client, Path(), {}, 1).run, job)
        try:
            lab.until(Folder(job.folder).episodes.rows)  # before its first step, a run has nothing to save
        finally:
            job.stop.set()
    lab.until(lambda: (job.folder / "checkpoint.safetensors").exists())
    alive = [psutil.Process(pid) for pid, process in dask.processes.items() if process.poll() is None]
    lab.until(lambda: not any(process.children() for process in alive))


def test_only_the_code_that_is_imported_and_the_files_that_are_named_travel():
    sources = {"plant.py": "import os, parts.valve\ndef f():\n from late import x", "late.py": "(", "secret.py": ""}
    sources |= {"parts/valve.py": "from . import seal", "parts/seal.py": "import plant", "data/table.csv": ""}
    for name, text in sources.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    for env in (f"{Path.cwd()}/plant.py:Plant", "plant:Plant-v0"):
        payload = shipping.packed([{"env": env, "algo": "sac", "settings": {}}], ["data"])
        assert {Path(name).relative_to(Path.cwd()) for name in payload} == set(
            map(Path, sources.keys() - {"secret.py"})
        )


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_or_silent_scheduler_is_refused(listens, lab, capfd, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert main(["study", *lab.flags("out"), "--scheduler", address]) == 2
    assert f"No Dask scheduler answered at {address}" in capfd.readouterr().err and not Path("out").exists()
