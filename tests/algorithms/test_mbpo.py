from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from pytest import approx
from scipy import stats
from toys import ALGORITHMS, HERE, KEY, LEVER_SPEC, Drift, Toy, make, same_tree, started, steps

import quickstudy as qs
from quickstudy.models.dynamics import Member
from quickstudy.models.fitting import holdout_slots, training_slots

pytestmark = pytest.mark.usefixtures("optimised")

SMALL = ALGORITHMS["mbpo"]
PATIENT = replace(SMALL, patience=qs.MBPO().patience)  # with less, a fit can stall on the reward


class Ledge(Drift):
    """Pays 1 for each step until the point leaves -1..1. It is pushed outwards."""

    def start(self):
        self.position = self.np_random.uniform(-0.5, 0.5)
        return self.look()

    def respond(self, action):
        self.position = 1.2 * self.position + 0.3 * float(action[0])
        return self.look(), 1.0, abs(self.position) > 1, self.time == 50


def imagined(agent):
    store = agent.state.memory.imagined
    return jax.tree.map(np.asarray, store.sample(KEY, 2_000))


def test_termination_is_learned_and_ends_imagined_rollouts():
    agent = make("mbpo", Ledge).learn(20)  # the warm-up falls off, and the actor has yet to learn not to
    rows = imagined(agent)
    assert (rows.discount == 0).any() and agent.metrics["rollout_length"] < 3
    assert qs.evaluate(agent.learn(680), Ledge()).mean == 50


def test_the_model_learns_where_episodes_terminate():
    mbpo, state = started(SMALL, LEVER_SPEC)
    positions = np.random.default_rng(0).uniform(-1, 1, 301)
    taken = steps(
        np.ones(300), vectors=np.column_stack([positions, 0 * positions]), terminated=np.flatnonzero(positions > 0.5)
    )
    state, _ = jax.jit(mbpo.fit_model)(mbpo.observe(state, taken), KEY)
    prediction = state.learner.model.predict(jnp.array([[-0.9, 0], [0.1, 0], [0.9, 0]]), jnp.zeros((3, 1)), KEY)
    assert prediction.terminated.tolist() == [False, False, True]


def test_a_prediction_beside_a_real_step_is_that_step_and_what_another_action_changes():
    state = make("mbpo", Drift).learn(300).state
    model, real = state.learner.model, state.memory.real.read(jnp.arange(100), 1)
    gusts = jax.random.normal(KEY, real.next_observation.vector.shape)  # which the model cannot know of
    after = real.next_observation._replace(vector=real.next_observation.vector + gusts)
    real = jax.device_get(real._replace(next_observation=after, discount=jnp.arange(100.0) % 2))
    now, then = real.observation.vector, real.next_observation.vector

    def predicted(action, known):
        return jax.device_get(jax.jit(type(model).predict_beside)(model, now, action, KEY, real, jnp.full(100, known)))

    same, other = predicted(real.action, True), predicted(-real.action, True)
    assert same.next_vector == approx(then, abs=1e-5) and same.reward == approx(real.reward, abs=1e-5)
    assert np.array_equal(same.terminated, real.discount == 0)
    effect = predicted(-real.action, False).next_vector - predicted(real.action, False).next_vector
    assert abs(effect).max() > 0.1 and other.next_vector - same.next_vector == approx(effect, abs=1e-5)


@pytest.mark.parametrize("corrected", [True, False])
def test_corrected_rollouts_have_the_plants_own_noise_at_every_step(corrected):
    class Kicked(Toy):
        def respond(self, action):
            return np.array([self.np_random.choice([-1, 1]), 0], "float32"), 0.0, False, False

    rows = imagined(qs.Agent(Kicked(), replace(SMALL, corrected=corrected)).learn(600))
    between = np.mean(abs(rows.next_observation.vector[:, 0]) < 0.5)  # where a Gaussian has most, and the plant none
    assert between < 0.1 if corrected else between > 0.25


@pytest.mark.parametrize("blend", [0, 0.4])
def test_rollouts_start_between_real_states_and_keep_what_those_have_in_common(blend):
    mbpo, state = started(replace(SMALL, start_blend=blend, rollout_length=1), LEVER_SPEC)
    ends = np.arange(41) % 2
    state = mbpo.observe(state, steps(np.ones(40), vectors=np.column_stack([ends, 5 - 2 * ends])))
    state, _ = jax.jit(lambda state: mbpo.imagine(LEVER_SPEC, state, KEY))(state)
    first, second = np.asarray(state.memory.imagined.sample(KEY, 2_000).observation.vector).T
    assert second == approx(5 - 2 * first) and first.min() == 0 and first.max() == 1
    assert 0.8 * blend <= np.minimum(first, 1 - first).max() <= blend


def test_one_variable_that_cannot_be_predicted_costs_no_more_than_its_share():
    mbpo, state = started(replace(SMALL, max_epochs=1), LEVER_SPEC)
    vectors = np.column_stack([np.arange(101), np.zeros(101)])
    vectors[int(holdout_slots(jnp.int32(100), 10, 1)[0]) + 1 :, 1] = 1  # it jumps once, in a held-out row
    _, metrics = jax.jit(mbpo.fit_model)(mbpo.observe(state, steps(np.ones(100), vectors=vectors)), KEY)
    assert metrics["model_error_obs_1"] > 5 and metrics["model_error"] == approx(1 / 3, abs=0.02)


def traced_ending(observation, action, next_observation):
    return abs(next_observation[0]) > 0.5


def plain_python_reward(observation, action, next_observation):
    return float(action[0]) if observation[0] > 0 else 0.0


def test_the_users_functions_replace_the_models_and_see_real_units(tmp_path):
    class Wide(Drift):
        def respond(self, action):
            return super().respond((action - 20) / 15)

    algorithm, space = (
        replace(SMALL, termination_fn=traced_ending, reward_fn=plain_python_reward),
        spaces.Box(5, 35, (1,)),
    )
    agent = qs.Agent(Wide(space), algorithm).learn(50)
    rows = imagined(agent)
    assert np.array_equal(rows.discount == 0, abs(rows.next_observation.vector[:, 0]) > 0.5)
    assert rows.reward == approx((20 + 15 * rows.action[:, 0]) * (rows.observation.vector[:, 0] > 0), abs=1e-4)

    agent.save(tmp_path / "agent")
    assert qs.load(tmp_path / "agent").predict(HERE)[0] == agent.predict(HERE)[0]
    with pytest.raises(qs.Error, match=r"your own reward_fn.*algorithm="):
        qs.load(tmp_path / "agent", Wide(space))
    only_code = qs.MBPO(termination_fn=traced_ending, reward_fn=plain_python_reward)
    assert qs.load(tmp_path / "agent", Wide(space), algorithm=only_code).learn(10).algorithm == agent.algorithm


def test_the_variance_bounds_are_trained_and_errors_reported_per_variable():
    agent = qs.Agent(Drift(), PATIENT).learn(400)
    members = agent.state.learner.model.members
    assert np.all(members.max_log_variance[:, 0] < 0.4) and np.all(members.min_log_variance != -10)
    assert max(agent.metrics[f"model_error_{target}"] for target in ("obs_0", "obs_1", "reward")) < 0.05


def test_a_model_that_cannot_predict_is_not_trusted():
    class Noise(Toy):
        def respond(self, action):
            return self.np_random.normal(size=2).astype("float32"), self.np_random.normal(), False, True

    assert make("mbpo", Noise).learn(300).metrics["model_trust"] == 0
    assert qs.Agent(Drift(), PATIENT).learn(400).metrics["model_trust"] > 0.8


@pytest.mark.parametrize(("terminates", "caution"), [(False, 1), (True, 5)])
def test_with_caution_the_same_error_costs_more_trust_where_episodes_terminate(terminates, caution):
    class Ending(Drift):
        def respond(self, action):
            observation, reward, _, ended = super().respond(action)
            return observation, reward + self.np_random.normal(0, 0.05), ended and terminates, ended

    metrics = qs.Agent(Ending(), replace(SMALL, terminal_caution=5)).learn(300).metrics
    worst = max(metrics["model_error"], metrics["model_error_reward"])
    assert 0.01 < worst < 0.1
    assert metrics["model_trust"] == approx(1 - caution * worst / SMALL.max_model_error)


def test_a_reward_that_cannot_be_predicted_is_enough_to_lose_trust():
    class Lottery(Drift):
        def respond(self, action):
            observation, _, *flags = super().respond(action)
            return observation, self.np_random.normal(), *flags

    with pytest.warns(match="goes unused.*set reward_fn"):
        metrics = make("mbpo", Lottery).learn(1_000).metrics
    assert metrics["model_error"] < SMALL.max_model_error and metrics["model_trust"] == 0


def test_the_model_standardises_its_inputs_even_when_the_policy_does_not():
    mbpo, state = started(replace(SMALL, auto_scale=False), LEVER_SPEC)
    state = mbpo.observe(state, steps(np.arange(20), vectors=[[1e5 + 10 * t, t * t] for t in range(21)]))
    inputs = np.asarray(state.learner.model.examples(state.memory.real.read(jnp.arange(20), 1)).inputs)
    assert inputs.mean(axis=0) == approx(0, abs=1e-3) and inputs.std(axis=0)[:2] == approx(1, abs=1e-3)


def test_a_fit_that_only_gets_worse_stops_early_and_keeps_the_best_weights():
    mbpo, state = started(replace(SMALL, model_learning_rate=100, max_epochs=50, patience=3), LEVER_SPEC)
    state = mbpo.observe(state, steps(np.arange(40)))
    after, metrics = jax.jit(mbpo.fit_model)(state, KEY)
    assert metrics["model_epochs"] == 3 and same_tree(after.learner.model.members, state.learner.model.members)

    model = after.learner.model
    holdout = model.examples(state.memory.real.read(holdout_slots(jnp.int32(40), 10, 32), 1))
    errors = np.asarray(jax.vmap(lambda member: member.errors(holdout).mean())(model.members))
    assert model.elites.tolist() == errors.argsort()[:2].tolist()


def test_a_held_out_row_is_never_trained_on_as_the_replay_grows():
    sizes = [jnp.int32(size) for size in (10, 57, 200)]
    held = set(np.concatenate([holdout_slots(size, 10, 64) for size in sizes]).tolist())
    trained = set(np.concatenate([training_slots(size, 10, KEY, 5_000) for size in sizes]).tolist())
    assert len(held) == 20 and trained == set(range(200)) - held


def test_the_first_weights_are_truncated():
    weights = np.asarray(Member(99, (400,), 2, KEY).network.layers[0].weight) * 2 * 100**0.5
    assert 1.9 < abs(weights).max() <= 2 and weights.std() == approx(stats.truncnorm.std(-2, 2), abs=0.01)


def test_refits_count_steps_across_episodes():
    agent, fits = make("mbpo", Drift), []  # its episodes are shorter than the time between fits
    for _ in range(20):
        before = int(agent.state.learner.model_optimiser.count)
        if agent.learn(5).state.learner.model_optimiser.count > before:
            fits.append(agent.steps)
    assert fits == [20, 45, 70, 95]


def test_rollouts_run_together_and_follow_their_schedule():
    growing = replace(SMALL, rollout_length=1, final_rollout_length=5, rollout_growth=(100, 200), rollouts_kept=2)
    mbpo, state = started(growing, LEVER_SPEC)
    assert [int(mbpo.length_at(step)) for step in (0, 100, 150, 199, 200, 999)] == [1, 1, 3, 4, 5, 5]
    program = str(jax.make_jaxpr(lambda state: mbpo.imagine(LEVER_SPEC, state, KEY))(state))
    assert "f32[2,50,32] = dot_general" in program  # two elites, each with half of the hundred rollouts


@pytest.mark.parametrize(("trust", "imagined_rows"), [(1, 24), (0.5, 12), (0, 0)])
def test_a_batch_mixes_real_and_imagined_rows(trust, imagined_rows):
    class Counting(qs.MBPO):
        def improve(self, policy, old, batch, key):
            return policy, old, {"imagined": batch.reward.sum()}

    mbpo, state = started(Counting(real_share=0.25, batch_size=32, replay_size=10), LEVER_SPEC)
    state = mbpo.observe(state, steps([0, 0]))
    ones = state.memory.real.read(jnp.arange(2), 1)._replace(reward=jnp.ones(2))
    memory = state.memory._replace(imagined=state.memory.imagined.add(ones, jnp.ones(2, bool)))
    _, metrics = mbpo.update(state._replace(memory=memory, learner=state.learner._replace(trust=trust)), KEY)
    assert metrics["imagined"] == imagined_rows


def test_the_defaults_swing_the_pendulum_up():
    assert qs.evaluate(qs.Agent("Pendulum-v1", "mbpo", seed=50).learn(600), "Pendulum-v1").mean > -200
