"""Running what was exported, on rows of inputs."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quickstudy.errors import RunError, missing_extra
from quickstudy.export.interface import Interface
from quickstudy.export.to_c import Code

TIMING_SECONDS = 0.05
PROBE = "#include <math.h>\n#include <stdio.h>\n#include <time.h>\nint main(void) { return 0; }\n"
DRIVER = r"""
#include <stdio.h>
#include <time.h>
#include "policy.h"

static float in[ROWS][OBSERVATION + STATE + MASK], out[ROWS][ACTION + STATE];

static void act(long row)
{
    const float *observation = in[row], *mask = observation + OBSERVATION + STATE;
    float *action = out[row], *state = action + ACTION;
    int all_legal = 1, at_start = 1;
    for (long i = 0; i < MASK; i++) all_legal &= mask[i] != 0;
    for (long i = 0; i < STATE; i++) at_start &= observation[OBSERVATION + i] == 0;
    for (long i = 0; i < STATE; i++) state[i] = at_start ? 1 : observation[OBSERVATION + i];
#if STATE
    if (at_start) RESET(state);
    STEP(state, observation, all_legal ? NULL : mask, action);
#elif MASK
    if (all_legal) ACT(observation, action); else STEP(NULL, observation, mask, action);
#else
    ACT(observation, action);
#endif
}

int main(void)
{
    FILE *inputs = fopen("inputs", "rb"), *outputs = fopen("outputs", "wb");
    long calls = 0;
    clock_t began;
    if (!inputs || !outputs || !fread(in, sizeof in, 1, inputs)) return 1;
    began = clock();
    do for (long row = 0; row < ROWS; row++, calls++) act(row);
    while (clock() - began < SECONDS * CLOCKS_PER_SEC);
    printf("%g\n", (double)(clock() - began) / CLOCKS_PER_SEC / calls);
    return !fwrite(out, sizeof out, 1, outputs) || fclose(outputs);
}
"""


class Ran(NamedTuple):
    outputs: np.ndarray  # a row for each row of inputs: the action, then the next state
    seconds: float  # of CPU, for one action


def onnx_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read at the import
    try:
        import onnx  # noqa: F401
        import onnxruntime
    except ImportError:
        raise missing_extra("Export to ONNX", "onnx") from None
    return onnxruntime


def run_onnx(model: bytes, interface: Interface, inputs: Mapping[str, np.ndarray]) -> Ran:
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {name: inputs[name].reshape(-1, *port.shape) for name, port in interface.inputs.items()}
    outputs = np.hstack([output.reshape(len(output), -1) for output in session.run(None, feed)])
    one, calls, began = {name: rows[:1] for name, rows in feed.items()}, 0, time.thread_time()
    while not calls or time.thread_time() - began < TIMING_SECONDS:
        session.run(None, one)
        calls += 1
    return Ran(outputs, (time.thread_time() - began) / calls)


def run_c(code: Code, name: str, interface: Interface, inputs: Mapping[str, np.ndarray]) -> Ran | None:
    """None if there is no compiler that makes programs for this machine."""
    rows = np.hstack([inputs[part] for part in interface.inputs], dtype="float32")
    macros = {part.upper(): interface.size(part) for part in ("observation", "state", "mask")}
    macros |= {"ACTION": interface.codec.actions.columns, "ROWS": len(rows)}
    calls = {part.upper(): f"{name}_{part}" for part in ("act", "reset", "step")}
    defined = "".join(f"#define {key} {value}\n" for key, value in (macros | calls).items())
    files = {"probe.c": PROBE, "policy.c": code.source, "policy.h": code.header}
    files["driver.c"] = f"{defined}#define SECONDS {TIMING_SECONDS}\n{DRIVER}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file, text in files.items():
            (folder / file).write_text(text, "ascii")
        rows.tofile(folder / "inputs")
        if _built_and_run(folder, "probe.c").returncode:
            return None
        done = _built_and_run(folder, "driver.c", "policy.c")
        if done.returncode:
            raise RunError(
                f"The exported C did not build and run (status {done.returncode}), so nothing was written. "
                f"Set CC to another compiler, or export to ONNX. {done.stderr[:1_000]}".strip()
            )
        return Ran(np.fromfile(folder / "outputs", "float32").reshape(len(rows), -1), float(done.stdout))


def _built_and_run(folder: Path, *sources: str) -> subprocess.CompletedProcess[str]:
    def call(*words: Any) -> subprocess.CompletedProcess[str]:
        return subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")

    program = folder / "program.exe"
    try:
        found = next(filter(shutil.which, ["cc", "gcc", "clang"]), "cc")
        compiler = shlex.split(os.environ.get("CC") or found)
        built = call(*compiler, "-std=c99", "-O2", *sources, "-o", program, "-lm")
        return built if built.returncode else call(program)
    except (OSError, ValueError) as fault:
        return subprocess.CompletedProcess(sources, 127, "", str(fault))
