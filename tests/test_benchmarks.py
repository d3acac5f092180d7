"""The benchmarks still run, and their results say where they came from. Nothing here judges a time."""

import json
import subprocess
from importlib import import_module

import pytest

from benchmarks.__main__ import main
from benchmarks.harness import HERE, NAMES, Bench
from benchmarks.harness.stamp import commit

RESULTS = HERE / "results"
SLOW = {"exports", "gpu", "kills", "study"}  # `make smoke` runs these too


@pytest.mark.parametrize("name", [name for name in NAMES if name not in SLOW])
def test_a_tiny_measurement_gives_a_result(name):
    assert json.loads(json.dumps(import_module(f"benchmarks.{name}").smoke()))


@pytest.mark.parametrize("name", NAMES)
def test_every_part_reports_on_the_kept_results_and_on_none(name, tmp_path, capsys):
    parts = len(import_module(f"benchmarks.{name}").PARTS)
    main([name, "--report-only", "--out", str(RESULTS)])
    assert capsys.readouterr().out.count(f"## {name} ") == parts
    main([name, "--report-only", "--out", str(tmp_path)])
    assert capsys.readouterr().out.count("holds no results") == parts
    assert not list(tmp_path.iterdir())


def test_the_headline_figures_are_those_of_the_kept_results(capsys):
    main(["race", "suite", "--report-only", "--out", str(RESULTS)])
    summary = capsys.readouterr().out.split("\n\n")[1]
    assert summary.count("\n") == 5
    assert summary in (HERE.parent / "docs" / "benchmarks.md").read_text(encoding="utf-8")


def test_every_kept_result_has_its_commit_and_machine():
    rows = [json.loads(line) for path in RESULTS.glob("*.jsonl") for line in path.read_text().splitlines()]
    assert rows and all(row["commit"] and row["machine"] for row in rows)


def test_a_result_is_stamped_and_measured_once(tmp_path):
    bench, scores = Bench(tmp_path), iter([1, 2])
    for _ in range(2):
        bench.results("toy").ensure(lambda: {"score": next(scores)}, seed=0)
    assert bench.results("toy").rows() == [{"seed": 0, "score": 1}]
    assert json.loads((tmp_path / "toy.jsonl").read_text())["machine"] in bench.provenance()


def test_the_stamp_tells_committed_code_from_changed_code(tmp_path):
    def git(*words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *who, *words], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    (tmp_path / "__init__.py").touch()
    assert commit(tmp_path) == "unknown"
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(*words)
    assert git("rev-parse", "HEAD").startswith(commit(tmp_path))
    (tmp_path / "__init__.py").write_text("edited = True")
    assert commit(tmp_path).endswith(" with changes")
