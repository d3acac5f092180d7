import os
from importlib import metadata
from pathlib import Path

from hypothesis import settings

# Tests keep their compiled programs to themselves, and spend less time optimising them.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".test_cache")
HASTE = ["--xla_backend_optimization_level=1"]
if metadata.version("jaxlib").startswith("0.10."):  # a flag that XLA does not know aborts the process
    HASTE.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(HASTE))
os.environ.setdefault("PJRT_NPROC", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
