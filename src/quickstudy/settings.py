"""The settings that algorithms share, each typed and documented. A default of None may be given back."""

import numbers
from typing import Annotated, Any, Literal

from msgspec import Meta

from quickstudy.core import MOST_WARMUPS
from quickstudy.errors import Error
from quickstudy.validation import CODE as CODE
from quickstudy.validation import SCHEDULED
from quickstudy.validation import Usual as Usual
from quickstudy.validation import UsualCount as UsualCount
from quickstudy.validation import annotations as annotations
from quickstudy.validation import as_set as as_set
from quickstudy.validation import checked as checked
from quickstudy.validation import description as description
from quickstudy.validation import holds_code as holds_code
from quickstudy.validation import is_unset as is_unset
from quickstudy.validation import settings as settings


def doc(text: str) -> Meta:
    return Meta(description=text)


MOST = 2**31 - 1  # counters are 32 bits wide
Count = Annotated[int, Meta(ge=1, le=MOST)]
Natural = Annotated[int, Meta(ge=0, le=MOST)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=65_536)], ...], Meta(max_length=32)]

STEADY_UPDATES = 40_000  # of a critic, before `annealing` sets in
BY_TASK: Any = None  # `resolve` fills it in from the algorithm's `defaults` for the kind of task
BY_SIGHT = BY_TASK  # its released name
Tables = dict[str, dict[str, object]]

Gamma = Annotated[Share, doc("Discount per step.")]
HorizonShare = Annotated[
    Share | None, doc("Lowers `gamma` to look ahead by this share of a time limit. None: 0.2; 0 if you set that.")
]
Hidden = Annotated[Widths, doc("Widths of the hidden layers.")]
CriticHidden = Annotated[Widths | None, doc("The critics' widths, if they differ from `hidden`.")]
LearningRate = Annotated[Positive, SCHEDULED, doc("Adam's step size. May be a schedule.")]
CriticLearningRate = Annotated[
    Positive | None, SCHEDULED, doc("The critics' step size, if it differs from `learning_rate`.")
]
Annealing = Annotated[
    Share, doc(f"After {STEADY_UPDATES:,} updates, rates fall with this power of their count. 0 if you set one.")
]
BatchSize = Annotated[Count, doc("Rows per update.")]
UpdatesPerStep = Annotated[float, Meta(gt=0, le=10_000), doc("Updates per environment step; may be a fraction.")]
TrainEvery = Annotated[int, Meta(ge=1, le=100_000), doc("Steps between rounds of updates.")]
Warmup = Annotated[Natural, doc("Steps of uniformly random actions before learning starts.")]
WarmupEpisodes = Annotated[
    Natural, doc(f"Episodes of random actions, up to {MOST_WARMUPS} warm-ups long. 0 if you set `warmup`.")
]
ReplaySize = Annotated[Count, doc("Steps kept for replay. Otherwise a million, or what fits in 1 GB.")]
NStep = Annotated[int, Meta(ge=1, le=100), doc("Rewards summed before bootstrapping.")]
NStepIfSteady = Annotated[
    bool | None, doc("Returns are shorter if the reward changes fast. None: yes, unless their span is set.")
]
Tau = Annotated[float, Meta(gt=0, le=1), doc("How far a target network moves towards its source.")]
LayerNorm = Annotated[bool, doc("Normalise the hidden layers of the networks that estimate values.")]
AutoScale = Annotated[bool, doc("Standardise observations and scale rewards by the data seen so far.")]
DampIdle = Annotated[bool, doc("Features that are mostly zero, such as contact forces, together count as one.")]
ActionGain = Annotated[
    Positive, doc("Multiplies the action as the critics take it in, so that features do not drown it.")
]
PredictionWeight = Annotated[NonNegative, doc("In the critics' loss, of also predicting the step's change and reward.")]
CriticDecay = Annotated[NonNegative | None, doc("Of the critics' weights. None: it grows with the features, to 0.1.")]
ScaleObservations = Annotated[bool, doc("Standardise observations even without `auto_scale`.")]
Body = Annotated[Any, CODE, doc("`(spec, key) -> module`: your own network from one observation to features.")]
Conv = Annotated[
    tuple[tuple[Count, Count, Count], ...] | None,
    doc("(channels, kernel, stride) of each convolution. None: chosen from the image's size."),
]
Recurrent = Annotated[bool, doc("The policy learns what to remember of an episode, for a task that hides its state.")]
ClipNorm = Annotated[Positive | None, doc("A limit on the gradient's length.")]

Averaging = Annotated[Count, doc("`predict` uses the weights' mean over about this many changes, which wanders less.")]
Epsilon = Annotated[Share, doc("The first chance of a random action.")]
FinalEpsilon = Annotated[Share, doc("The chance that it falls to, if it starts above.")]
Hindsight = Annotated[Share, doc("The share of rows replayed with a goal reached later. For goal environments, 0.8.")]
Prioritized = Annotated[bool, doc("Replay the surprising rows more often.")]
PriorityAlpha = Annotated[Share, doc("The power of the error that makes a priority.")]
PriorityBeta = Annotated[Share, doc("How much of the priorities' bias is corrected at first.")]
PriorityBetaSteps = Annotated[Count, doc("The step from which all of it is.")]
Delay = Annotated[Count, doc("Critic updates for each update of the actor and the targets.")]
ExplorationNoise = Annotated[NonNegative, doc("Its deviation, where actions span -1 to 1.")]
TargetNoise = Annotated[NonNegative, doc("The deviation of the noise that smooths the target.")]
TargetNoiseClip = Annotated[NonNegative, doc("The most that this noise moves an action.")]

Rollout = Annotated[int, Meta(ge=1, le=1_000_000), doc("Steps between updates, summed over copies.")]
Epochs = Annotated[int, Meta(ge=1, le=1_000), doc("Passes over each rollout.")]
GaeLambda = Annotated[Share, doc("From one-step advantages (0) to whole returns (1).")]
Clip = Annotated[Positive, SCHEDULED, doc("How far an update gains by moving a probability. May be a schedule.")]
EntropyWeight = Annotated[NonNegative, SCHEDULED, doc("The weight of entropy in the loss. May be a schedule.")]
ValueWeight = Annotated[NonNegative, doc("The weight of the critic's error in the loss.")]
Deviation = Annotated[Positive, doc("The first deviation of continuous actions, where they span -1 to 1.")]
Activation = Annotated[Literal["tanh", "relu"], doc("tanh or relu.")]


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """Also takes 1e5."""
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
    if not (whole and least <= value <= most):
        upper = f" to {most:,}" if most < MOST else " up"
        raise Error(f"{name}={value!r} is not allowed: expected a whole number from {least}{upper}.")
    return int(value)
