"""The example in docs/own-algorithm.md does what that page says."""

from pathlib import Path

import numpy as np
from exports import Onnx

import quickstudy as qs
from quickstudy.cli import main

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "own_algorithm.py"


def test_the_page_shows_the_whole_example():
    assert EXAMPLE.read_text() in (ROOT / "docs" / "own-algorithm.md").read_text()


def test_it_learns_resumes_and_exports(tmp_path):
    algorithm, run, out = f"{EXAMPLE}:SoftQ", tmp_path / "run", tmp_path / "soft.onnx"
    untrained = qs.train("CartPole-v1", algorithm, steps=400, eval_every=0, out=run).agent
    assert qs.evaluate(untrained, "CartPole-v1", episodes=5).mean < 80
    agent = qs.resume(run, steps=5_000).agent
    assert qs.evaluate(agent, "CartPole-v1", episodes=5).mean > 120

    assert main(["export", str(run), str(out), "--algo", algorithm]) == 0
    observations = np.random.default_rng(0).normal(0, 0.2, (50, 4))
    assert np.array_equal(Onnx(out)(observations)[0].ravel(), agent.predict(observations)[0])
