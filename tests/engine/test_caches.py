"""What one process compiled serves the next, but only if it is the very same program."""

import os
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exports import Formula
from gymnasium.spaces import Box
from jax.experimental.compilation_cache import compilation_cache
from toys import LEVER_SPEC

import quickstudy as qs
from quickstudy.engine import cache, traces
from quickstudy.engine.fingerprint import fingerprint
from quickstudy.nets import network, scaling
from quickstudy.settings import settings

LEARN = """
import quickstudy as qs
agent = qs.Agent("Pendulum-v1", qs.TD3(hidden=(), warmup=5, replay_size=9)).learn(10)
print(agent.metrics, agent.predict([1, 0, 0]))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "own_folder", lambda: tmp_path)
    return tmp_path


def counted(calls):
    return lambda x: calls.append(x.shape) or 2 * x


def test_a_second_process_reuses_the_programs_and_mends_damaged_ones(tmp_path):
    def run(**more):
        ours = "JAX_COMPILATION_CACHE_DIR", "XLA_FLAGS"  # without the tests' flags, it compiles as it does for a user
        variables = {key: value for key, value in os.environ.items() if key not in ours}
        variables |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"} | more
        done = subprocess.run([sys.executable, "-c", LEARN], env=variables, capture_output=True, check=True)
        assert b"Error reading" not in done.stderr
        return done.stdout

    def files(pattern):
        return {file: file.stat().st_mtime_ns for file in tmp_path.glob(f"quickstudy/compiled/*/{pattern}")}

    plain = run(JAX_ENABLE_COMPILATION_CACHE="false")
    assert not files("*")
    assert run() == plain
    traced, compiled = files("*.trace"), files("*-cache")
    assert traced and compiled

    damaged = [min(traced), min(compiled)]
    for file in damaged:
        file.write_bytes(file.read_bytes()[:100])
    assert run() == plain
    assert [file for file, written in files("*.trace").items() if written != traced.get(file)] == damaged[:1]
    assert not damaged[1].exists()


def test_the_users_xla_flags_hold(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=3")
    assert cache.options_for("full") == {} and cache.options_for("lean") == {"xla_cpu_use_fusion_emitters": False}


def test_a_gpu_is_given_none_of_the_options_that_are_for_a_cpu():
    assert all(cache.options_for(effort, "gpu") == {} for effort in cache.OPTIONS)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """JAX's cache in a folder of this test's own, which keeps every program."""
    wanted = {"compilation_cache_dir": str(tmp_path / "here"), "persistent_cache_min_compile_time_secs": 0}
    wanted["compilation_cache_max_size"] = cache.MOST_BYTES
    cache.own_folder()
    before = {name: jax.config.values[f"jax_{name}"] for name in wanted}
    monkeypatch.setattr(cache, "own_folder", lambda: tmp_path / "here")
    for values in wanted, before:
        for name, value in values.items():
            jax.config.update(f"jax_{name}", value)
        compilation_cache.reset_cache()
        if values is wanted:
            yield tmp_path / "here"


def tripled():
    return cache.compiled(jax.jit(lambda x: 3 * x), np.float32(2))(np.float32(2))


@pytest.mark.parametrize("action", ["ignore", "error"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_damaged_program_is_replaced_whatever_becomes_of_warnings(own_cache, action, kept):
    tripled()
    (entry,) = own_cache.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:kept])
    with warnings.catch_warnings(action=action):
        assert tripled() == tripled() == 6
    assert entry.stat().st_size > 100 and not jax.config.values[cache.RAISING]


def test_what_a_kill_left_and_old_hosts_folders_are_cleared(own_cache):
    for file in "here/jit_cut-1-cache", "gone/a-cache", "used/a-cache", "used/a-atime":
        (path := own_cache.parent / file).parent.mkdir(exist_ok=True)
        path.write_bytes(b"x")
        if file.endswith("a-cache"):
            os.utime(path, (0, 0))
    assert float(tripled()) == float(tripled()) == 6
    cache._tidy(own_cache)  # as the next start would. A newer JAX stores its program without that
    assert [entry.name.startswith("jit__lambda") for entry in own_cache.glob("*-cache")] == [True]
    assert sorted(folder.name for folder in own_cache.parent.iterdir()) == ["here", "used"]


def test_a_new_agent_sees_what_the_users_code_reads_now():
    gain = [0.5]
    algorithm = Formula(lambda x, weights: gain[0] * x[:, :1])
    for gain[0] in 0.5, -0.25:
        agent = qs.Agent(qs.Spaces(Box(-1, 1, (2,)), Box(-1, 1, (1,))), algorithm)
        assert agent.predict([1, 0])[0] == gain[0]


def test_a_function_is_traced_once_for_each_identity_shape_and_configuration(folder):
    calls, two, three = [], jnp.ones(2), jnp.ones(3)
    for identity, x in [("a", two), ("a", two), ("b", two), ("a", three), ("b", two)]:
        assert traces.cached_trace(counted(calls), (x,), identity)(x).tolist() == [2] * len(x)
    assert calls == [(2,), (2,), (3,)]
    with jax.default_matmul_precision("highest"):
        traces.cached_trace(counted(calls), (two,), "a")
    assert len(calls) == 4


def test_old_traces_make_room(folder, monkeypatch):
    monkeypatch.setattr(traces, "MOST_FILES", 2)
    for identity in range(3):
        traces.cached_trace(jnp.negative, (jnp.ones(2),), identity)
    assert len(list(folder.iterdir())) == 2


def test_a_function_that_cannot_be_stored_still_runs(folder, capsys):
    def talks(x):
        jax.debug.print("x is {}", x)
        return x

    assert jax.jit(traces.cached_trace(talks, (1.0,), "talks"))(1.0).block_until_ready() == 1
    assert "x is 1.0" in capsys.readouterr().out and not list(folder.iterdir())


def test_the_fingerprint_follows_settings_spaces_and_the_code_in_memory(monkeypatch):
    prints = [fingerprint(qs.SAC(), LEVER_SPEC), fingerprint(qs.SAC(gamma=0.5), LEVER_SPEC)]
    assert fingerprint(qs.SAC(), LEVER_SPEC) == prints[0]
    prints += fingerprint(qs.Curious(qs.SAC()), LEVER_SPEC), fingerprint(qs.SAC(), replace(LEVER_SPEC, copies=2))
    for owner, name, value in [(scaling, "LIMIT", 5.0), (network, "normalise", network.fan_in_uniform)]:
        monkeypatch.setattr(owner, name, value)
        prints.append(fingerprint(qs.SAC(), LEVER_SPEC))
    prints += (fingerprint(qs.SAC(learning_rate=qs.Linear(1e-3, end, 9)), LEVER_SPEC) for end in (1e-4, 1.00000001e-4))
    assert all(prints) and len(set(prints)) == 8


def test_the_users_code_has_no_fingerprint(monkeypatch):
    @settings
    class Mine(qs.SAC):
        pass

    for algorithm in Mine(), qs.Curious(Mine()), qs.MBPO(reward_fn=max), Formula(0.5):
        assert fingerprint(algorithm, LEVER_SPEC) is None
    for wrap in lambda function: function, partial, jax.jit, staticmethod, property:
        monkeypatch.setattr(qs.SAC, "cautious", wrap(lambda twins: twins[0]))
        assert fingerprint(qs.SAC(), LEVER_SPEC) is None
