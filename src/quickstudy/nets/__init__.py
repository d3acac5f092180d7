"""Networks, their optimiser and the scaling of their inputs. All work on batches."""

from quickstudy.nets.actor import Actor, PerOption
from quickstudy.nets.adam import Adam
from quickstudy.nets.body import Body
from quickstudy.nets.critics import Critics, values_and_error
from quickstudy.nets.hybrid_actor import HybridActor, layer_options
from quickstudy.nets.limits import Limits
from quickstudy.nets.moments import Moments
from quickstudy.nets.network import MLP, Linear, Network
from quickstudy.nets.q_network import QNetwork
from quickstudy.nets.recurrence import Recurrence
from quickstudy.nets.scaling import Scaler
from quickstudy.nets.sparsity import Sparsity
from quickstudy.nets.time_limit import TimeLimit

__all__ = [
    "MLP", "Actor", "Adam", "Body", "Critics", "HybridActor", "Limits", "Linear", "Moments", "Network", "PerOption",
    "QNetwork", "Recurrence", "Scaler", "Sparsity", "TimeLimit", "layer_options", "values_and_error",
]  # fmt: skip
