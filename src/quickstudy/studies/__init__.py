"""Many runs: a grid of them, on this machine or a cluster, and a search over settings."""

from quickstudy.studies.running import study

__all__ = ["study"]
