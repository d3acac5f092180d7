import gc
import os
import re
from collections import Counter
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import settings

# Tests keep their compiled programs to themselves, and spend less time optimising them.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".test_cache")
UNOPTIMISED = "--xla_backend_optimization_level=0"
HASTE = [UNOPTIMISED, "--xla_llvm_disable_expensive_passes=true"]
if metadata.version("jaxlib").startswith("0.10."):  # a flag that XLA does not know aborts the process
    HASTE += ["--xla_cpu_use_fusion_emitters=false", "--xla_cpu_parallel_codegen_split_count=1"]
os.environ.setdefault("XLA_FLAGS", " ".join(HASTE))
os.environ.setdefault("PJRT_NPROC", "1")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
gc.set_threshold(50_000)  # tracing makes millions of objects, and few of them in cycles

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

# Tests of these are in every sample, since few others reach their libraries.
RARE_LIBRARIES = re.compile(r"atari|minatar|tensorboard|workbook", re.IGNORECASE)


@pytest.fixture(scope="module")
def optimised():
    """For a file that spends longer learning than compiling. The last digits differ, so it shares no programs."""
    from quickstudy.engine import programs

    programs._shared.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XLA_FLAGS", os.environ["XLA_FLAGS"].replace(UNOPTIMISED, "").strip())
        yield
    programs._shared.cache_clear()


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="each file's first test, and every Nth after")


def pytest_collection_modifyitems(config, items):
    seen, kept, dropped = Counter(), [], []
    for item in items:
        wanted = seen[item.path] % config.getoption("--one-in") == 0 or RARE_LIBRARIES.search(item.name)
        (kept if wanted else dropped).append(item)
        seen[item.path] += 1
    items[:] = kept
    config.hook.pytest_deselected(items=dropped)
