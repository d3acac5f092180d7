"""Learned models of the task."""

from quickstudy.models.dynamics import Dynamics, Prediction
from quickstudy.models.fitting import Fitting, fit
from quickstudy.models.known import KnownFunction

__all__ = ["Dynamics", "Fitting", "KnownFunction", "Prediction", "fit"]
