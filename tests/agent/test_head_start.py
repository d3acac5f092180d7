import csv
import json
from dataclasses import replace

import minari
import numpy as np
import pytest
from gymnasium import spaces
from matplotlib.image import imread
from minari.data_collector import EpisodeBuffer
from toys import ALGORITHMS, HERE, LEVER, PAIR, SWITCH, Drift, Steady, make, same_run, same_tree

import quickstudy as qs
from quickstudy.cli import main
from quickstudy.envs.codec import Codec
from quickstudy.runs.folder import Folder

SAC, DQN = ALGORITHMS["sac"], ALGORITHMS["dqn"]
SMALL = [f"--set={key}={value}" for key, value in vars(SAC).items()]


def played(space=LEVER, episodes=5):
    env, rows = Drift(space), []
    space.seed(0)
    for episode in range(episodes):
        observation, _ = env.reset(seed=episode)
        for _ in range(10):
            after, reward, terminated, truncated, _ = env.step(action := space.sample())
            rows.append((observation, action, np.float32(reward), after, terminated, truncated))
            observation = after
    return rows


def written(path, rows, header="obs_0,obs_1,action_0,reward,next_obs_0,next_obs_1,terminated,truncated"):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *(np.hstack(row).tolist() for row in rows)])
    return path


def proportional(observation):
    return -5 * observation[0]  # a bare number, and beyond the bounds


class Counting:
    def reset(self):
        self.time = 0

    def __call__(self, observation):
        self.time += 1
        return [self.time / 10]


@pytest.mark.parametrize(("algorithm", "space", "history"), [(SAC, LEVER, 0), (DQN, SWITCH, 1)])
def test_prefilled_steps_are_stored_as_observed_ones_are(algorithm, space, history, tmp_path):
    rows, (rig, agent) = played(space), (qs.Agent(qs.Spaces(PAIR, space), algorithm, history=history) for _ in "ab")
    for row in rows[:3] + rows[10:49]:
        rig.observe(*row)
    for row in rows[:3]:
        agent.observe(*row)
    assert agent.prefill(written(tmp_path / "log.csv", rows[10:49])) == 39 and agent.steps == 3
    for either in (rig, agent):
        for row in rows[3:6]:  # the episode that was open goes on, without a link across the log
            either.observe(*row)
    ours, theirs = (getattr(each.state.memory, "replay", each.state.memory) for each in (agent, rig))
    assert ours.size == 45 and np.array_equal(ours.ahead, theirs.ahead) and "q" in agent.metrics
    assert same_tree(*([column[:42] for column in replay.rows if column is not None] for replay in (ours, theirs)))


def test_logs_replace_the_warmup_teach_and_survive_saving(tmp_path):
    agent = make("sac", Drift)
    assert agent.prefill(written(tmp_path / "log.csv", played(episodes=50)[:-2])) == 498
    assert agent.steps == 0
    agent.save(tmp_path / "agent")
    assert same_run(qs.load(tmp_path / "agent", Drift).learn(30), agent.learn(30))
    assert agent.state.learner.actor_optimiser.count == 2 * 30 and qs.evaluate(agent.learn(50), Drift).mean > -2


def test_a_minari_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    now, action, reward, then, terminated, truncated = map(np.array, zip(*played(episodes=1), strict=True))
    episode = EpisodeBuffer(None, None, None, np.vstack([now, then[-1:]]), action, reward, terminated, truncated)
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers("drift-v0", [episode], action_space=LEVER, observation_space=PAIR)
    agent = make("sac", Drift)
    assert agent.prefill("minari:drift-v0") == 10 and np.array_equal(agent.state.memory.rows.next_vector[:10], then)


def test_another_runs_copies_are_taken_episode_by_episode(tmp_path):
    other = make("sac", Drift, copies=3).learn(2_043)  # its ring has wrapped, and three steps are pending
    other.save(tmp_path / "checkpoint.safetensors")
    other.save(tmp_path / "any name")
    agent = make("sac", Drift)
    with pytest.warns(UserWarning, match="last 2,000 of 2,003"):
        assert agent.prefill(tmp_path) == 2_003
    rows, linked = agent.state.memory.rows, np.flatnonzero(agent.state.memory.ahead)
    assert np.array_equal(rows.next_vector[linked], rows.vector[linked + 1]) and 1_790 < len(linked) < 1_800
    np.testing.assert_allclose(rows.next_vector[:, 0], rows.vector[:, 0] + 0.2 * rows.action[:, 0], atol=1e-6)
    assert len(set(rows.reward.tolist()) & set(other.state.memory.rows.reward.tolist())) > 1_950
    with pytest.raises(qs.Error, match="action space"):
        make("dqn", Drift).prefill(tmp_path / "any name")


def test_a_flat_log_is_split_into_vector_and_images():
    space = spaces.Dict(a=spaces.Box(0, 255, (8, 8, 3), np.uint8, seed=0), b=spaces.Discrete(3), c=PAIR)
    codec, samples = Codec(space, LEVER), [space.sample() for _ in range(2)]
    vectors, (images,) = codec.observations.split(np.float32([spaces.flatten(space, each) for each in samples]))
    assert same_tree(codec.encode(samples[1])[:2], (vectors[1], (images[1],))) and images.dtype == np.uint8


def test_what_cannot_be_prefilled_is_refused_and_changes_nothing(tmp_path):
    log, agent = written(tmp_path / "log.csv", played()), make("sac", Drift)
    with pytest.raises(qs.Error, match=r"PPO learns only from its own.*These can: dqn"):
        make("ppo", Drift).prefill(log)
    log.write_text(log.read_text() + "0,7,oops,0,0,7,0,0\n" * 100)
    agent.save(tmp_path / "empty.safetensors")
    for source, options, cause in [
        (log, {}, "oops"),
        (tmp_path, {}, "no saved agent"),
        (tmp_path / "empty.safetensors", {}, "holds no steps"),
        (tmp_path / "empty.safetensors", {"reward": max}, "for a log"),
    ]:
        with pytest.raises(qs.Error, match=cause):
            agent.prefill(source, **options)
    assert same_run(agent, make("sac", Drift))


@pytest.mark.parametrize("copies", [1, 3])
def test_a_controller_drives_the_warmup_with_a_state_for_each_episode(copies):
    agent = qs.Agent(qs.Environment(Steady, in_process=True), SAC, controller=Counting(), copies=copies).learn(25)
    actions = np.ravel(agent.state.memory.rows.action[:25])
    expected = (1 + np.arange(25) // copies % 4) / 10
    assert np.isclose(actions, expected).tolist() == [True] * 20 + [False] * 5


def test_a_controller_lets_go_gradually_even_after_a_long_log(tmp_path):
    agent = qs.Agent(Drift, SAC, controller=lambda _: [0.125])
    logged = agent.prefill(written(tmp_path / "log.csv", played(episodes=5)))
    apart = abs(np.ravel(agent.learn(140).state.memory.rows.action[logged:][:140]) - 0.125)
    assert not apart[:20].any() and 0.05 < apart[20:40].max() < 0.18 and apart[100:].max() > 0.6


def test_a_controller_is_asked_for_again_and_its_faults_are_named(tmp_path):
    qs.Agent(Drift, SAC, controller=proportional).learn(10).save(tmp_path / "agent")
    with pytest.raises(qs.Error, match="controller="):
        qs.load(tmp_path / "agent", Drift)
    resumed = qs.load(tmp_path / "agent", Drift, controller=proportional).learn(30)
    assert same_run(resumed, qs.Agent(Drift, SAC, controller=proportional).learn(40))
    for controller, cause in [(3, "not a controller"), (lambda: 0, "not a controller"), (lambda _: np.nan, "nan")]:
        with pytest.raises(qs.Error, match=cause):
            qs.Agent(Drift, SAC, controller=controller).learn(1)


def test_the_command_prefills_and_scores_the_controller_on_the_same_starts(tmp_path, capsys):
    log = written(tmp_path / "log.csv", [row[:2] for row in played(episodes=1)], "x [m],7,u")
    (own := tmp_path / "own.py").write_text("def pid(o): return -5 * o[0]\ndef cost(o, a, n): return -abs(n[0])")
    flags = ["--prefill", log, "--column", "obs=x [m]", "--column", "obs=7", "--column", "action=u"]
    flags += ["--reward", f"{own}:cost", "--controller", f"{own}:pid", "--eval-every", 20, "--eval-episodes", 3]
    call = ["train", qs.Environment(Drift).reference, *SMALL, *flags, "--steps", 40, "--out", tmp_path / "run"]
    assert main(list(map(str, call))) == 0
    out, err = capsys.readouterr()
    score = qs.evaluate(lambda seen: np.float32([np.clip(proportional(seen), -1, 1)]), Drift, 3).mean
    assert "Prefilled 9" in err and f"same starts: {score:.6g}" in out and "Evaluation took 90 more" in out

    folder = Folder(tmp_path / "run")
    whole = qs.load(folder.checkpoint)
    folder.checkpoint.unlink()
    assert same_run(qs.resume(folder.path).agent, whole)
    assert [row["controller"] for row in folder.evaluations.rows()] == pytest.approx([score] * 2)

    assert np.isclose(imread(folder.curve)[..., :3] * 255, [44, 160, 44]).all(axis=2).sum() > 300  # its green line


@pytest.mark.parametrize(("replay", "rows"), [(True, 140), (False, 40)])
def test_fine_tuning_keeps_or_drops_the_replay(replay, rows, tmp_path):
    class Changed(Drift):
        def respond(self, action):
            return super().respond(action / 2)

    first = qs.train(Drift, SAC, steps=100, eval_every=0, out=tmp_path / "first")
    loaded = qs.load(first.folder / "checkpoint.safetensors", Changed, replay=replay)
    assert loaded.predict(HERE)[0] == first.agent.predict(HERE)[0]
    assert loaded.learn(40).state.memory.size == rows and loaded.steps == 140
    tuned = qs.train(Changed, start_from=first.folder, drop_replay=not replay, steps=40, out=tmp_path / "second")
    assert tuned.agent.steps == 40 and tuned.agent.state.memory.size == rows
    assert [row["step"] for row in Folder(tuned.folder).episodes.rows()] == [10, 20, 30, 40]
    assert tuned.agent.state.learner.actor_optimiser.count == loaded.state.learner.actor_optimiser.count


def test_fine_tuning_takes_new_settings_only_where_they_fit(tmp_path):
    make("sac", Drift).learn(30).save(saved := tmp_path / "agent")
    tuned = qs.train(Drift, start_from=saved, settings={"warmup": 10}, hours=1e-9, eval_every=0, out=tmp_path / "a")
    assert json.loads((tuned.folder / "config.json").read_text())["settings"]["warmup"] == 10
    for options, cause in [
        ({"settings": {"replay_size": 9_000}}, "drop the replay"),
        ({"settings": {"hidden": 8}}, "size its networks"),
        ({"history": 2}, "has history=0"),
        ({"action_bounds": (0, 0.5)}, "action space"),
        ({"images": "flat"}, "reading images"),
        ({"algo": "td3"}, "trained by SAC"),
        ({"start_from": None, "drop_replay": True}, "goes with start_from"),
    ]:
        with pytest.raises(qs.Error, match=cause):
            qs.train(Drift, **{"start_from": saved} | options, out=tmp_path / "b")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    "settings",
    [
        dict(learning_rate=1e-4, critic_decay=0.01, warmup=7, entropy_per_action=-2),
        dict(critic_learning_rate=1e-4, n_step=2, entropy_per_action=-2, target_entropy=-1),
        dict(pessimism=0.5),
        dict(gamma=0.9),
    ],
)
def test_a_setting_means_the_same_in_fine_tuning_as_in_a_new_agent(settings, tmp_path):
    class Wide(Drift):
        def __init__(self):
            super().__init__()
            self.observation_space = spaces.Box(-9, 9, (40,))

        def reset(self, **options):
            return np.resize(super().reset(**options)[0], 40), {}

        def step(self, action):
            observation, *rest = super().step(action)
            return np.resize(observation, 40), *rest

    small = dict(hidden=(8,), replay_size=99)
    qs.Agent(Wide, qs.SAC(**small)).save(saved := tmp_path / "agent")
    tuned = qs.train(Wide, start_from=saved, settings=settings, hours=1e-9, eval_every=0, out=tmp_path / "run")
    assert tuned.agent.algorithm == qs.Agent(Wide, qs.SAC(**small, **settings)).algorithm


def test_a_rig_with_a_log_a_controller_and_overlap_gets_the_run_that_learn_does(tmp_path):
    starts, log = [], written(tmp_path / "log.csv", played()[:7])

    class Noting(Drift):
        def reset(self, *, seed=None, options=None):
            starts.append(seed)
            return super().reset(seed=seed)

    sources, rig = (Noting, qs.Spaces(PAIR, LEVER)), Drift()
    expected, agent = (qs.Agent(env, SAC, controller=proportional, overlap=True) for env in sources)
    assert expected.prefill(log) == agent.prefill(log) == 7 and expected.learn(60)
    for seed in starts:
        observation, _ = rig.reset(seed=seed)
        for _ in range(10):
            action = agent.act(observation)
            after, reward, terminated, truncated, _ = rig.step(action)
            agent.observe(observation, action, reward, after, terminated, truncated)
            observation = after
    assert same_run(agent, expected)


def test_fine_tuning_keeps_the_time_limit_and_takes_an_instances_settings(tmp_path):
    qs.Agent(qs.Environment(Drift, time_limit=5), SAC).learn(30).save(saved := tmp_path / "agent")
    tuned = qs.train(Drift, qs.SAC(warmup=10), start_from=saved, steps=10, eval_every=0, out=tmp_path / "run")
    assert (tuned.agent.algorithm.warmup, tuned.agent.algorithm.hidden) == (10, SAC.hidden)
    assert [row["length"] for row in Folder(tuned.folder).episodes.rows()] == [5, 5]


def test_an_agent_of_several_copies_moves_to_a_rig_or_an_instance(tmp_path):
    qs.Agent(qs.Environment(Drift, in_process=True), SAC, copies=2).learn(30).save(saved := tmp_path / "agent")
    assert qs.load(saved, qs.Spaces(PAIR, LEVER)).act(HERE) in LEVER
    assert qs.load(saved, Drift()).learn(10).state.memory.size == 40


def test_a_controllers_method_is_reset_and_copied_as_its_object_is():
    plant = qs.Environment(Steady, in_process=True)
    runs = [qs.Agent(plant, SAC, controller=way, copies=2).learn(20) for way in (Counting(), Counting().__call__)]
    assert same_run(*runs)


def test_a_controller_saturates_in_a_hybrid_action_too():
    actions = Codec(PAIR, spaces.Tuple([SWITCH, LEVER])).actions
    assert actions.encode((1, [1.2]), clip=True).tolist() == [-1, 1, 1]
    with pytest.raises(qs.Error, match="outside"):
        actions.encode((2, [0]), clip=True)


@pytest.mark.parametrize(
    ("warmup", "episodes", "copies", "logged", "driven"),
    [(20, 1, 1, 0, 20), (20, 3, 1, 0, 30), (20, 3, 2, 0, 40), (4, 100, 1, 0, 40), (20, 3, 1, 1, 20)],
)
def test_a_warmup_goes_on_for_its_episodes_unless_logs_came_first(warmup, episodes, copies, logged, driven, tmp_path):
    sac, env = replace(SAC, warmup=warmup, warmup_episodes=episodes), qs.Environment(Drift, in_process=True)
    agent = qs.Agent(env, sac, controller=lambda _: [0.125], copies=copies)
    if logged:
        agent.prefill(written(tmp_path / "log.csv", played(episodes=logged)))
    actions = np.ravel(agent.learn(50).state.memory.rows.action[10 * logged :][:50])
    assert (actions == 0.125).tolist() == [True] * driven + [False] * (50 - driven)
    assert agent.state.learner.actor_optimiser.count == 1 + 2 * (50 + 10 * logged - warmup)


def test_evaluation_leaves_the_controller_that_drives_alone(tmp_path):
    class Integrator:
        def __init__(self, plant):
            self.plant, self.total = plant, 0

        def __call__(self, observation):
            assert self.plant.position == pytest.approx(observation[0])  # a copy still reads the real one
            self.total += 0.01
            return np.float32([self.total])

    options = dict(steps=20, eval_every=10, eval_episodes=1, out=tmp_path)
    run = qs.train(plant := Drift(), SAC, controller=Integrator(plant), **options)
    assert np.ravel(run.agent.state.memory.rows.action[:20]) == pytest.approx(np.arange(1, 21) / 100)
    alone = qs.evaluate(Integrator(plant), qs.Environment(plant), 1)
    assert Folder(tmp_path).controller.rows()[0]["return"] == pytest.approx(alone.mean)
