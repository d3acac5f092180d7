import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import flaky
import gymnasium as gym
import numpy as np
import psutil
import pytest
from flaky import Plant
from toys import ALGORITHMS, Drift, same_run

import quickstudy as qs
from quickstudy.cli import main
from quickstudy.envs.copies import open_copy
from quickstudy.runs.folder import Folder

SAC = ALGORITHMS["sac"]


@pytest.fixture
def diary(tmp_path):
    return tmp_path / "diary"


def plant(diary, **options):
    args = {key: options.pop(key) for key in ("fault", "at", "solver") if key in options}
    return qs.Environment(Plant, {"diary": str(diary), **args}, **options)


def survivors(diary):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids = [int(line.split()[1]) for line in diary.read_text().splitlines() if line.startswith("open")]
    assert pids
    return list(filter(alive, pids))


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_workers_take_exactly_the_steps_asked_for_and_change_no_number(diary):
    agent, seen = qs.Agent(plant(diary), SAC, copies=3).learn(41), []
    assert diary.read_text().count("step") == 41 and len(survivors(diary)) == 3
    agent.learn(60, lambda progress: progress.step < 43)  # with the rest of a round under way
    agent.learn(58, seen.append)
    assert diary.read_text().count("step") == agent.steps == 101
    assert seen[-1].info == {"time": 4, "jax": 0}
    assert same_run(agent, qs.Agent(qs.Environment(Plant, in_process=True), SAC, copies=3, overlap=True).learn(101))
    agent.close()
    assert diary.read_text().count("close") == 3 and not survivors(diary)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("raises", r'(?s)step raised an exception.*flaky.py", line \d+, in raises.*the solver gave up'),
        ("exits", "process exited with status 7"),
        ("hangs", "step timed out after 2 s"),
    ],
)
def test_a_fault_is_named_and_leaves_a_checkpoint_and_no_process(fault, said, diary, tmp_path):
    with pytest.raises(qs.Error, match="At step 50, the simulator's") as raised:
        qs.train(plant(diary, fault=fault, solver=True, step_timeout=2), SAC, steps=70, out=tmp_path / "run")
    assert raised.match(said) and raised.match("set restarts")
    assert qs.load(tmp_path / "run" / "checkpoint.safetensors").steps == 49
    assert soon(lambda: not survivors(diary))


@pytest.mark.parametrize(("fault", "at"), [("dies", 45), ("raises", 75)], ids=["in training", "in evaluation"])
def test_a_restart_invents_no_transition(fault, at, diary, tmp_path, capsys):
    env = plant(diary, fault=fault, at=at, restarts=1)
    agent, folder, mean = qs.train(env, SAC, steps=70, eval_episodes=2, out=tmp_path / "run")
    assert "Restart 1 of 1" in capsys.readouterr().err and len(survivors(diary)) == 1
    replay = agent.state.memory
    before, after, ahead = replay.rows.vector[:70, 1], replay.rows.next_vector[:70, 1], replay.ahead[:69]
    assert np.array_equal(after, before + 1) and np.array_equal(ahead > 0, after[:-1] == before[1:])
    assert {row["length"] for row in Folder(folder).episodes.rows()} == {10}
    assert mean == qs.evaluate(agent, episodes=2).mean == qs.evaluate(agent, qs.Environment(Plant), 2).mean
    agent.close()


def test_restarts_run_out_and_the_command_shows_the_simulators_traceback(tmp_path, capsys):
    (tmp_path / "broken.py").write_text("from flaky import Plant\nclass Broken(Plant):\n def reset(self, seed): 1 / 0")
    small = [f"--set={key}={value}" for key, value in vars(SAC).items()]
    assert main(["train", f"{tmp_path}/broken.py:Broken", *small, "--restarts", "1", "--out", str(tmp_path)]) == 1
    assert all(map(capsys.readouterr().err.__contains__, ["All 1 restarts are used", "line 3", "ZeroDivisionError"]))


def test_no_process_outlives_a_parent_that_is_killed(diary):
    name, args = f"{flaky.__file__}:Plant", dict(diary=str(diary), fault="hangs", at=1, solver=True)
    script = f"import quickstudy as qs; qs.evaluate(lambda _: [0], qs.Environment({name!r}, {args!r}, restarts=1))"
    parent = subprocess.Popen([sys.executable, "-c", script])
    try:
        assert soon(lambda: diary.exists() and "hung" in diary.read_text()) and len(survivors(diary)) == 2
    finally:
        parent.kill()
        parent.wait()
    assert soon(lambda: not survivors(diary))


def test_a_worker_outlives_the_thread_that_opened_it_and_ends_with_its_owner(diary):
    gym.register("Registered-v3", Plant, kwargs={"diary": diary})
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(open_copy, qs.Environment("Registered", restarts=1)).result()
    assert worker.description.source == "Registered-v3" and worker.reset(1)[0][0] == Plant().reset(seed=1)[0][0]
    del worker, gym.registry["Registered-v3"]
    assert soon(lambda: not survivors(diary)) and "close" in diary.read_text()


def test_what_cannot_be_sent_to_a_worker_stays_here_or_is_refused():
    def make(lock=threading.Lock()):  # noqa: B008
        return Plant()

    with pytest.warns(UserWarning, match="take turns in this one"):
        assert qs.Agent(make, SAC, copies=3).learn(7).steps == 7
    with pytest.raises(qs.Error, match=r"cannot be sent.*file.py:Name"):
        qs.Agent(qs.Environment(make, step_timeout=1), SAC)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"step_timeout": 0}, "above 0"),
        ({"step_timeout": "soon"}, "seconds"),
        ({"restarts": -1}, "restarts=-1"),
        ({"restarts": 1, "in_process": True}, "need a worker"),
        ({"restarts": 1, "source": Plant()}, "id, class or factory"),
        ({"restarts": 1, "args": {"dairy": 1}}, "cannot be made.*dairy"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(qs.Error, match=cause):
        qs.Agent(qs.Environment(**{"source": Plant} | options), SAC)


def test_overlap_lags_by_one_chunk_whatever_the_timing_and_resumes_exactly(tmp_path):
    def taken(overlap, steps, callback=None):
        env = Drift()
        return qs.Agent(env, SAC, overlap=overlap).learn(steps, callback), np.ravel(env.taken)

    (agent, lagged), (_, plain) = taken(True, 100), taken(False, 25)
    assert np.array_equal(lagged[:20], plain[:20]) and (lagged[20:25] != plain[20:]).all()
    assert same_run(agent, taken(True, 100, lambda _: time.sleep(0.002))[0])
    taken(True, 60)[0].save(tmp_path / "agent")
    assert same_run(agent, qs.load(tmp_path / "agent", Drift).learn(13).learn(27))
    assert qs.evaluate(agent.learn(500), Drift).mean > -2


def test_overlap_learns_the_same_however_its_updates_are_cut_into_calls(monkeypatch):
    whole = qs.Agent(Drift, SAC, overlap=True).learn(60).session.engine.networks()
    monkeypatch.setattr("quickstudy.engine.engine.PIECE", 2)
    np.testing.assert_equal(qs.Agent(Drift, SAC, overlap=True).learn(60).session.engine.networks(), whole)


def test_an_algorithm_that_learns_on_policy_never_lags():
    def run(overlap):
        return qs.Agent(Drift(gym.spaces.Discrete(2)), ALGORITHMS["ppo"], overlap=overlap).learn(200)

    assert same_run(run(True), run(False))


def test_resume_takes_restarts_and_gets_past_a_start_that_always_fails(tmp_path):
    (file := tmp_path / "cursed.py").write_text(
        "from flaky import Plant\n"
        "class Cursed(Plant):\n"
        " def reset(self, seed): return super().reset(seed=seed) if seed != 10_001 else 1 / 0"
    )
    with pytest.raises(ZeroDivisionError):
        qs.train(f"{file}:Cursed", SAC, steps=30, eval_every=20, eval_episodes=2, out=tmp_path / "run")
    with pytest.warns(UserWarning, match="failed twice in the evaluation episode from seed 10001"):
        assert main(["resume", str(tmp_path / "run"), "--restarts", "4"]) == 0
    assert [row["step"] for row in Folder(tmp_path / "run").evaluations.rows()] == [20, 30]
