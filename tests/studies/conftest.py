import os
import shutil
import time
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from quickstudy.runs.folder import Folder
from quickstudy.studies import study

LAB = Path(__file__).parent / "lab"


class Lab:
    """What the tests of studies share."""

    plant, lever, climber = f"{LAB}/plant.py:Plant", f"{LAB}/plant.py:Lever", f"{LAB}/climber.py:Climber"
    options = dict(steps=100, eval_every=25, eval_episodes=2, checkpoint_seconds=0)

    def study(self, out, **options):
        return study(**dict(env=self.plant, algorithm=self.climber, out=out, **self.options) | options)

    def flags(self, out):
        options = dict(env=self.plant, algo=self.climber, out=out, **self.options)
        return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

    def results(self, path):
        """All of a run but its times."""
        folder = Folder(path)
        logs = [[row | {"seconds": 0} for row in log.rows()] for log in (folder.episodes, folder.evaluations)]
        saved = [
            {name: array.tobytes() for name, array in load_file(file).items()}
            for file in (folder.checkpoint, folder.best)
        ]
        return logs, saved

    def until(self, condition):
        deadline = time.monotonic() + 180
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value

    def caught(self, trap):
        """The file that holds a simulator in the middle of its run, and that simulator's process."""
        held = self.until(lambda: next(trap.parent.glob(f"{trap.name}-*"), None))
        return held, int(held.name.rpartition("-")[2])

    def release(self, held):
        time.sleep(1)  # for word that it should stop to reach it
        held.unlink()


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trap(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "PLANT_TRAP", str(tmp_path / "trap"))
    (tmp_path / "trap").touch()
    yield tmp_path / "trap"
    for held in tmp_path.glob("trap*"):
        held.unlink()


@pytest.fixture(scope="session")
def serial(lab, tmp_path_factory):
    """Three seeds, one after another and undisturbed."""
    return lab.study(tmp_path_factory.mktemp("serial"), seeds=3, workers=1)


@pytest.fixture
def finished(serial):
    return shutil.copytree(serial.folder, Path("finished"))
