"""Deep reinforcement learning that learns soon, on an ordinary CPU. Importing this does not import JAX."""

from quickstudy import tasks
from quickstudy.agent.agent import Agent, load
from quickstudy.agent.cohort import Cohort
from quickstudy.agent.evaluation import Evaluation, evaluate
from quickstudy.algorithms import DQN, MBPO, PADDPG, PPO, SAC, TD3, OptionCritic
from quickstudy.algorithms.curious import Curious
from quickstudy.algorithms.regulator import Regulator
from quickstudy.algorithms.team import Team
from quickstudy.comparison.comparing import compare
from quickstudy.control.plant import Plant
from quickstudy.envs.find import Environment, Spaces
from quickstudy.errors import Error
from quickstudy.playback.options import draw_options
from quickstudy.playback.video import record_video
from quickstudy.reports import report
from quickstudy.runs.commands import resume, train
from quickstudy.schedules import Linear
from quickstudy.studies import study

__version__ = "0.2.0"

__all__ = [
    "DQN",
    "MBPO",
    "PADDPG",
    "PPO",
    "SAC",
    "TD3",
    "Agent",
    "Cohort",
    "Curious",
    "Environment",
    "Error",
    "Evaluation",
    "Linear",
    "OptionCritic",
    "Plant",
    "Regulator",
    "Spaces",
    "Team",
    "compare",
    "draw_options",
    "evaluate",
    "load",
    "record_video",
    "report",
    "resume",
    "study",
    "tasks",
    "train",
]
