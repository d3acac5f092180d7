"""Learned models of the task."""

from quickstudy.models.dynamics import Dynamics, Prediction
from quickstudy.models.fitting import Fitting, fit
from quickstudy.models.known import KnownFunction
from quickstudy.models.novelty import Distillation, Forward

__all__ = ["Distillation", "Dynamics", "Fitting", "Forward", "KnownFunction", "Prediction", "fit"]
