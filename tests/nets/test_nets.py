from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from pytest import approx
from toys import KEY, LEVER_SPEC, sight, steps

from quickstudy import nets
from quickstudy.core import Image, Observation, Spec
from quickstudy.memory import Batch
from quickstudy.nets.conv import Conv


@pytest.mark.parametrize(("inputs", "kernel", "stride"), [(2, 3, 1), (16, 3, 1), (4, 4, 2), (3, 3, 3)])
@pytest.mark.parametrize("channels_first", [False, True])
def test_convolutions_and_their_gradients_agree_with_xla(inputs, kernel, stride, channels_first):
    conv, x = Conv(inputs, (5, kernel, stride), KEY), jax.random.normal(KEY, (2, 9, 11, inputs))

    def ours(conv, x):
        return conv(x.transpose(0, 3, 1, 2), True) if channels_first else conv(x)

    def reference(conv, x):
        size = kernel // stride
        if channels_first:
            weight = conv.filters.weight.reshape(size, size, inputs, stride, stride, 5).transpose(0, 3, 1, 4, 2, 5)
        else:
            weight = conv.filters.weight.reshape(size, size, stride, stride, inputs, 5).swapaxes(1, 2)
        weight, layout = weight.reshape(kernel, kernel, inputs, 5), ("NHWC", "HWIO", "NHWC")
        return (
            jax.lax.conv_general_dilated(x, weight, (stride,) * 2, "VALID", dimension_numbers=layout)
            + conv.filters.bias
        )

    def results(function):
        return jax.tree.leaves(jax.jit(jax.value_and_grad(lambda *a: jnp.sin(function(*a)).sum(), (0, 1)))(conv, x))

    for got, wanted in zip(results(ours), results(reference), strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-3)


def test_moments_agree_with_numpy_and_leave_a_constant_at_zero():
    rows = np.random.default_rng(0).normal([1e5, 0, 0.1], [10, 1e-6, 0], (300, 3)).astype("float32")
    moments, update = nets.Moments.empty(3), jax.jit(nets.Moments.update)
    for chunk in np.split(rows, 60):
        moments = update(moments, chunk)
    assert np.asarray(moments.deviation) == approx(rows.astype(float).std(axis=0), rel=1e-2, abs=1e-12)
    standardised = np.asarray(moments.standardise(rows))
    assert standardised[:, :2].std(axis=0) == approx([1, 1], rel=1e-2) and not standardised[:, 2].any()


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_rewards_are_divided_by_their_root_mean_square(unit):
    scaler = nets.Scaler.of(LEVER_SPEC, True).update(steps(np.array([1, 7, 5, 5]) * unit))
    assert np.asarray(scaler.reward(np.array([0, 5 * unit]))) == approx([0, 1], rel=1e-5)


def test_a_warmup_of_zeros_and_then_a_rare_reward():
    scaler = nets.Scaler.of(LEVER_SPEC, True).update(steps(np.zeros(5_000)))
    assert scaler.reward(0.0) == 0
    assert scaler.update(steps([100])).reward(100.0) == approx(10)


def test_flags_are_not_standardised():
    scaler = nets.Scaler.of(replace(LEVER_SPEC, measured=(True, False)), True).update(
        steps([0, 0], vectors=[[2, 0], [6, 1], [0, 0]])
    )
    assert np.asarray(scaler.observation(sight([6, 1])).vector).tolist() == [[1, 1]]


@pytest.mark.parametrize("brightest", [1, 255])
def test_images_are_divided_by_what_they_hold_not_by_their_type(brightest):
    seen = Observation(np.zeros((1, 0), "float32"), (np.full((1, 1, 3, 3), brightest, "uint8"),))
    scaler = nets.Scaler.of(Spec((), (Image((1, 3, 3), "uint8", 255),)), True)
    scaler = scaler.update(steps([0])._replace(observation=seen, next_observation=seen))
    assert scaler.observation(seen).images[0].max() == approx(1)


@pytest.mark.parametrize(
    ("options", "before"),
    [
        ({"clip_value": 1.0}, optax.clip(1.0)),
        ({"clip_norm": 1.0}, optax.clip_by_global_norm(1.0)),
        ({"weight_decay": 0.5}, optax.add_decayed_weights(0.5)),
    ],
)
def test_adam_agrees_with_optax(options, before):
    ours = theirs = jnp.array([1.0, -2.0])
    adam, reference = nets.Adam.of(ours, 0.1, **options), optax.chain(before, optax.adam(0.1))
    state = reference.init(theirs)
    for gradient in jnp.array([[30.0, 0.1], [-0.2, 0.3], [0.5, -4]]):
        ours, adam = adam.step(ours, gradient)
        change, state = reference.update(gradient, state, theirs)
        theirs += change
    assert np.asarray(ours) == approx(np.asarray(theirs), rel=1e-5)


def test_a_screens_background_is_taken_away_and_a_board_is_left_alone():
    spec = Spec((True, True), (Image((1, 36, 36), "uint8", 255), Image((1, 4, 4), "uint8", 1)), choices=(2,))
    screens, boards = np.full((4, 1, 36, 36), 100, "uint8"), np.ones((4, 1, 4, 4), "uint8")
    screens[0, 0, 0, 0] = 200
    scaler, seen = nets.Scaler.of(spec, True), Observation(np.zeros((4, 2), "float32"), (screens, boards))
    for half in (slice(2), slice(2, 4)):
        part = jax.tree.map(lambda rows, half=half: rows[half], seen)
        scaler = scaler.update(steps([0, 0])._replace(observation=part, next_observation=part))
    screen, board = scaler.observation(seen).images
    assert screen[:, 0, 0, 0].tolist() == pytest.approx([0.375, -0.125, -0.125, -0.125])
    assert not screen[:, 0, 1:].any() and (board == 1).all()


@pytest.mark.parametrize("offset", [0, 1e4])
def test_moments_follow_after_a_hundred_million_rows(offset):
    seen = replace(nets.Moments.empty(), count=jnp.float32(1e8), mean=jnp.float32(offset + 1), variance=jnp.float32(1))
    rows = offset + jnp.tile(jnp.array([1.0, 3.0]), 4)
    moments = jax.jit(lambda: jax.lax.fori_loop(0, 2_500_000, lambda _, moments: moments.update(rows), seen))()
    share = 2e7 / 1.2e8
    assert moments.mean - offset == approx(1 + share, abs=2e-3)
    assert moments.variance == approx(1 + share * (1 - share), abs=2e-3)


def test_a_wild_reading_does_not_flatten_its_feature_and_a_lasting_change_comes_through():
    scaler, update = nets.Scaler.of(LEVER_SPEC, True), jax.jit(nets.Scaler.update)
    vectors = np.random.default_rng(0).normal(size=(2_001, 2))
    vectors[300, 0] = -1e30
    vectors[1_000:, 1] *= 1e4
    for start in range(0, 2_000, 5):
        scaler = update(scaler, steps([0] * 5, vectors=vectors[start : start + 6]))
    assert np.asarray(scaler.features.deviation) == approx([1.2, 1e4 * 0.5**0.5], rel=0.1)


def test_adams_decay_agrees_with_adamw_and_spares_biases():
    ours = theirs = jnp.ones((2, 2)), jnp.ones(2)
    adam, reference = nets.Adam.of(ours, 0.1), optax.adamw(0.1, weight_decay=0.5, mask=(True, False))
    gradient = jnp.full((2, 2), 3.0), jnp.full(2, 3.0)
    ours, _ = adam.step(ours, gradient, decay=0.5)
    theirs = optax.apply_updates(theirs, reference.update(gradient, reference.init(theirs), theirs)[0])
    assert np.append(*ours) == approx(np.append(*theirs))


@pytest.mark.parametrize("contacts", [1, 40])
def test_features_that_are_mostly_zero_together_count_as_one(contacts):
    spec, generator = Spec((True,) * (1 + contacts), low=(-1.0,), high=(1.0,)), np.random.default_rng(0)
    vectors = np.column_stack([generator.normal(size=401), generator.random((401, contacts)) < 0.1])
    seen = steps(np.zeros(400), spec=spec, vectors=vectors)
    scaler = jax.jit(nets.Scaler.update)(nets.Scaler.of(spec, True, damp_idle=True), seen)
    usual, *idle = scaler.observation(seen.observation).vector.var(axis=0)
    assert usual == approx(1, abs=0.01) and sum(idle) == approx(1.1, abs=0.15)


def test_critics_that_predict_give_the_same_values_and_learn_what_an_action_does():
    generator = np.random.default_rng(0)
    now, action = generator.normal(size=(64, 2)).astype("float32"), generator.uniform(-1, 1, (64, 1)).astype("float32")
    batch = Batch(Observation(now), action, now[:, 0], np.ones(64), Observation(now + action * np.float32([1, -2])))
    critics = nets.Critics(nets.Body(LEVER_SPEC, KEY), (16,), 1, KEY, action_gain=3, predicted=3)

    def descend(learning, _):
        error, gradient = jax.value_and_grad(lambda critics: nets.values_and_error(critics, batch)[1])(learning[0])
        return learning[1].step(learning[0], gradient), error

    (critics, _), errors = jax.lax.scan(descend, (critics, nets.Adam.of(critics, 0.02)), length=200)
    assert errors[0] > 0.5 and errors[-1] < 0.01
    np.testing.assert_allclose(nets.values_and_error(critics, batch)[0], critics(batch.observation, action), atol=1e-6)
