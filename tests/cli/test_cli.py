import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from toys import ALGORITHMS, HERE, Drift, make, same_run

import quickstudy as qs
from quickstudy.cli import main
from quickstudy.runs.folder import Folder

TESTS = Path(__file__).parents[1]
DRIFT = f"{TESTS}/toys.py:Drift"
SMALL = ["--algo", "sac", *(f"--set={key}={value}" for key, value in vars(ALGORITHMS["sac"]).items())]
COMMAND = [sys.executable, "-m", "quickstudy"]

REFUSALS = {
    "train Pendulom-v1": "Did you mean 'Pendulum-v1'",
    "train Pendulum-v1 --algo mpbo": "Did you mean 'mbpo'",
    "train Pendulum-v1 --set learning_rat=1e-3": "Did you mean 'learning_rate'",
    "train Pendulum-v1 --algo td3 --set gamma=2": "gamma=2",
    "train Pendulum-v1 --set gamma": "key=value",
    "train Pendulum-v1 --steps -5": "steps=-5",
    "train Pendulum-v1 --steps many": "steps='many'",
    "train Pendulum-v1 --stpes 5": "--stpes",
    "train Pendulum-v1 --recipe papers": "Did you mean 'paper'",
    "train Pendulum-v1 --action-bounds -3 3": "within the simulator's",
    "train Pendulum-v1 --out taken": "quickstudy resume taken",
    "train Pendulum-v1 --out broken.safetensors/run": "a file is in its way",
    "train CartPole-v1 --algo sac": "dqn",
    "train --preset mbpo-textbok": "Did you mean 'mbpo-textbook'",
    "train --config absent.toml": "absent.toml cannot be read",
    "train Pendulum-v1 --step-timeout 0": "step_timeout=0",
    "train Pendulum-v1 --column obs_0": "obs_0=TT-101",
    "train Pendulum-v1 --drop-replay": "goes with start_from",
    "train Pendulum-v1 --from nowhere": "no saved agent",
    "train Pendulum-v1 --controller absent.py:pid": "no file",
    "train Pendulum-v1 --prefill absent.csv": "absent.csv",
    "train": "needs an environment",
    "resume nowhere": "holds no run",
    "resume taken": "damaged",
    "eval broken.safetensors": "damaged",
    "eval absent.safetensors": "no saved agent",
    "fly": "fly",
}
ANSWER_ALL = """
import contextlib, io, json, sys
from quickstudy.cli import main
answers = {}
for call in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        answers[call] = main(call.split()), out.getvalue(), err.getvalue(), "jax" in sys.modules
print(json.dumps(answers))
"""


def test_help_listing_and_refusals_never_import_jax_or_write_anything(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "config.json").write_text("{")
    (tmp_path / "broken.safetensors").write_text("nothing")
    before, calls = set(tmp_path.rglob("*")), ["--help", "train --help", "list", *REFUSALS]
    answers = json.loads(subprocess.check_output([sys.executable, "-c", ANSWER_ALL, *calls], cwd=tmp_path))
    assert not any(jax for *_, jax in answers.values()) and set(tmp_path.rglob("*")) == before
    for call, cause in REFUSALS.items():
        status, out, err, _ = answers[call]
        assert (status, out) == (2, "") and cause in err and len(err.splitlines()) <= 3, (call, err)
    assert answers["--help"][0] == 0 and "resume" in answers["--help"][1] and "--env-arg" in answers["train --help"][1]
    assert all(word in answers["list"][1] for word in ("gamma=0.99", "mbpo-textbook", "quickstudy/FourRooms-v0"))


def test_train_resume_and_eval(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", DRIFT, *SMALL, "--steps", "1e2", "--set", "learning-rate=3e-3"]) == 0
    (folder,) = Path("runs").iterdir()
    out, err = capsys.readouterr()
    assert "100 steps" in out and f"eval {folder}" in err

    assert main(["resume", str(folder), "--steps", "1_50"]) == 0
    assert f"Importing {DRIFT}" in capsys.readouterr().err
    assert main(["eval", str(folder), "--episodes", "3", "--json"]) == 0
    result, expected = json.loads(capsys.readouterr().out), qs.evaluate(make("sac", Drift).learn(150), Drift, 3)
    assert (result["steps"], result["lengths"], result["returns"], result["mean"]) == (
        150,
        [10] * 3,
        expected.returns,
        expected.mean,
    )


def test_the_best_file_stands_alone_and_never_runs_what_it_names(tmp_path, capsys):
    plant = tmp_path / "plant.py"
    plant.write_text("from toys import Drift\nprint('licence checked')\nclass Plant(Drift): pass")
    assert main(["train", f"{plant}:Plant", *SMALL, "--steps", "50", "--out", str(tmp_path / "run")]) == 0
    assert "licence" not in capsys.readouterr().out
    alone = shutil.move(tmp_path / "run" / "best.safetensors", tmp_path)
    plant.unlink()
    assert qs.load(alone).predict(HERE)[0] == make("sac", Drift).learn(50).predict(HERE)[0]
    assert main(["eval", alone]) == 2 and "--env" in capsys.readouterr().err
    assert main(["eval", alone, "--env", DRIFT]) == 0
    assert main(["eval", alone, "--env", DRIFT, "--video", f"{alone}.gif"]) == 2 and "render" in capsys.readouterr().err


def test_a_bad_value_from_the_simulator_fails_with_status_1_and_a_checkpoint(tmp_path, capsys):
    code = "from toys import *\nclass Plant(Drift):\n def look(self): return [np.nan if self.steps == 37 else 0, 0]"
    (tmp_path / "plant.py").write_text(code)
    assert main(["train", f"{tmp_path}/plant.py:Plant", *SMALL, "--out", str(tmp_path)]) == 1
    assert "At step 37, observation[0] is NaN" in capsys.readouterr().err
    assert qs.load(tmp_path / "checkpoint.safetensors").steps == 36


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_run_resumes_in_another_process(number, status, tmp_path):
    flags = ["--steps", "1e6", "--out", tmp_path, "--eval-every", "0", "--checkpoint-seconds", "0.2"]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child would inherit it being ignored
    process = subprocess.Popen([*COMMAND, "train", DRIFT, *SMALL, *flags])
    signal.signal(signal.SIGINT, before)
    try:
        while not (tmp_path / "checkpoint.safetensors").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(120) == status
    finally:
        process.kill()
    saved = qs.load(tmp_path / "checkpoint.safetensors").steps
    qs.resume(tmp_path, steps=saved + 100)
    ends = [row["step"] for row in Folder(tmp_path).episodes.rows()]
    assert ends == [*range(10, saved + 1, 10), *range(saved + 10, saved + 101, 10)]


def test_two_processes_make_the_same_run_as_one(tmp_path):
    subprocess.run([*COMMAND, "train", DRIFT, *SMALL, "--steps", "100", "--out", tmp_path], check=True)
    assert same_run(qs.resume(tmp_path, steps=200).agent, make("sac", Drift).learn(200))


def test_a_simulator_that_chatters_moves_and_breaks_its_pipe(tmp_path, capfd):
    code = "import os, toys\nclass Plant(toys.Drift):\n def look(self):\n  os.write(1, b'chatter')\n"
    (tmp_path / "plant.py").write_text(code + "  if self.steps == 25: raise BrokenPipeError\n  return super().look()")
    with pytest.raises(BrokenPipeError):
        main(["train", f"{tmp_path}/plant.py:Plant", *SMALL, "--steps", "40", "--out", str(tmp_path)])
    (tmp_path / "mended.py").write_text(code + "  return super().look()")
    assert main(["resume", str(tmp_path), "--env", f"{tmp_path}/mended.py:Plant"]) == 0
    capfd.readouterr()
    assert main(["eval", str(tmp_path), "--json"]) == 0 and json.loads(capfd.readouterr().out)["steps"] == 40
