"""JAX's persistent compilation cache, which makes a second run start sooner than the first."""

import ctypes
import functools
import os
import platform
import shutil
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache
from jax.stages import Compiled, Lowered, Wrapped

MOST_BYTES = 500_000_000
UNUSED_DAYS = 30  # after which another host's folder is removed
RAISING = "jax_raise_persistent_cache_errors"

Effort = Literal["full", "lean", "least"]
OPTIONS: dict[Effort, dict[str, Any]] = {
    # LLVM's higher levels take a sixth longer to compile, and make no update faster.
    "full": {"xla_backend_optimization_level": 1},
    # The older emitters need half of the memory and less time, for a slower program.
    "lean": {"xla_backend_optimization_level": 1, "xla_cpu_use_fusion_emitters": False},
    "least": {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False},
}


@functools.cache
def own_folder() -> Path | None:
    """Turns the cache on, and returns its folder if it is ours. One that the user set is used as it is."""
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    if jax.config.jax_compilation_cache_dir or not jax.config.jax_enable_compilation_cache:  # type: ignore[attr-defined, unused-ignore]
        return None
    # Per host, since programs are compiled for one CPU and a home folder may be shared.
    folder = platformdirs.user_cache_path("quickstudy") / "compiled" / platform.node()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    if not os.access(folder, os.W_OK):
        return None
    with suppress(OSError):
        _tidy(folder)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)  # this also turns on its lock
    compilation_cache.reset_cache()
    return folder


def _tidy(folder: Path) -> None:
    """Clears what killed processes left, and the folders of hosts that are no longer used."""
    names, long_ago = {file.name for file in folder.iterdir()}, time.time() - UNUSED_DAYS * 86_400
    for name in names:
        # JAX notes an entry's time once it is whole. One without is cut off, and makes JAX refuse every new one.
        if name.endswith("-cache") and f"{name.removesuffix('-cache')}-atime" not in names:
            (folder / name).unlink(missing_ok=True)
        elif name.endswith(".partial") and (folder / name).stat().st_mtime < time.time() - 3_600:
            shutil.rmtree(folder / name, ignore_errors=True)
    for other in set(folder.parent.iterdir()) - {folder}:
        if other.is_dir() and all(file.stat().st_mtime < long_ago for file in other.iterdir()):
            shutil.rmtree(other, ignore_errors=True)


def _healing(lowered: Lowered, options: dict[str, Any] | None = None) -> Compiled:
    """JAX would only warn of a damaged entry, and do so for ever. Here it raises, so the entry can be removed."""
    if not (folder := own_folder()):
        return lowered.compile(options)
    before = jax.config.values[RAISING]
    try:
        jax.config.update(RAISING, True)
        with suppress(Exception):
            return lowered.compile(options)
        jax.config.update(RAISING, False)
        with warnings.catch_warnings(action="ignore"):
            program = lowered.compile(options)  # if this raises too, the cache was not at fault
    finally:
        jax.config.update(RAISING, before)
    with suppress(OSError, ValueError):
        _tidy(folder)
        just_read = max(folder.glob("*-atime"), key=lambda file: file.stat().st_mtime_ns)
        (folder / f"{just_read.name.removesuffix('-atime')}-cache").unlink(missing_ok=True)
        just_read.unlink()
    return program


def _with_options(lowered: Lowered, options: dict[str, Any]) -> Compiled:
    """XLA's options come and go, so doing without the last of them is no fault."""
    while options:
        with suppress(jax.errors.JaxRuntimeError):
            return _healing(lowered, options)
        options.popitem()
    return _healing(lowered)


def options_for(effort: Effort, device: str = "cpu") -> dict[str, Any]:
    """Without those that the user has set in XLA_FLAGS, which these would override."""
    if device != "cpu":  # XLA does not support a level below 2 on a GPU
        return {}
    return {name: value for name, value in OPTIONS[effort].items() if name not in os.environ.get("XLA_FLAGS", "")}


def compiled(function: Wrapped, *arguments: object, effort: Effort = "full", device: str = "cpu") -> Compiled:
    """Compiles a jitted function for these arguments. The result refuses other shapes, so it never recompiles."""
    own_folder()
    program = _with_options(function.lower(*arguments), options_for(effort, device))
    with suppress(OSError, TypeError, AttributeError):  # glibc holds on to the compiler's hundreds of megabytes
        ctypes.CDLL(None).malloc_trim(0)
    return program
