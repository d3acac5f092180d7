"""Option-Critic (Bacon et al. 2017): an option acts until its termination function ends it; then another is chosen.

    on arrival   U(s', o) = (1 - beta) Q(s', o) + beta (max Q(s', .) - cost),  beta = beta(s', o)
    advantage    A = r + gamma U(s', o) - Q(s, o), summed along the episode as in PPO
    policies     pi(a|s, o) climb A, less their overlap with the other options; Q(s, o) learns Q_old(s, o) + A
    termination  minimises beta (Q(s', o) - max Q(s', .) + cost + margin)

The deliberation cost is from Harb et al. 2018, and PPO as the inner learner from Klissarov et al. 2017.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, Self

from msgspec import Meta

from quickstudy import settings as s
from quickstudy.algorithms import on_policy
from quickstudy.algorithms.parts import jax, jnp, maths, memory, nets
from quickstudy.algorithms.sizing import filled, require, require_batch_within_rollout
from quickstudy.algorithms.tables import tables
from quickstudy.core import Array, Decision, Metrics, Observation, Phase, Plan, Spec, State, Steps
from quickstudy.settings import BY_TASK, doc, settings


def overlaps(policies: Any, option: Array) -> Array:
    """[row, option]: how alike the running option and each other one act, from 0 to 1. 0 for itself.

    Only the running one is moved. An option that seldom runs would be pushed by every row, and taught by few.
    """
    running = jax.tree.map(lambda leaf: leaf[:, None], maths.pick(policies, option))
    overlap = running.overlap(jax.lax.stop_gradient(policies))
    return overlap * (1 - jax.nn.one_hot(option, overlap.shape[1]))


@settings
class OptionCritic:
    """Option-Critic, for discrete or continuous actions."""

    options: Annotated[int, Meta(ge=1, le=256), doc("How many options there are.")] = 4
    inner: Annotated[Literal["ppo", "gradient"], doc("ppo, or one plain policy gradient step per rollout.")] = "ppo"
    margin: Annotated[
        s.NonNegative, doc("How much better another option must be for this one to end. 0 with `diversity`, if unset.")
    ] = s.Usual(0.01)
    deliberation_cost: Annotated[
        s.NonNegative, doc("What the learner pays at each switch. Half of this with `diversity`, if unset.")
    ] = s.Usual(0.02)
    diversity: Annotated[
        s.NonNegative, doc("What an option pays for acting as the others would. None: 0.5 with ppo, else 0.")
    ] = BY_TASK
    epsilon: Annotated[s.Share, doc("The first chance that a new option is picked at random.")] = 0.2
    final_epsilon: Annotated[s.Share, doc("The chance that it falls to, if it starts above.")] = 0.2
    epsilon_factor: Annotated[s.Share, doc("What it is multiplied by after each episode.")] = 0.995
    separate: Annotated[bool, doc("Each option has networks of its own, not just its own outputs.")] = False
    action_critic: Annotated[bool, doc("Learn Q(s, option, action), for a Discrete action.")] = False
    episodes_per_update: Annotated[
        s.Count | None, doc("Update after this many episodes, on their last `rollout` steps. None: every rollout.")
    ] = None
    termination_entropy: Annotated[s.NonNegative, doc("Keeps the chance of ending away from 0 and 1.")] = 0.01
    averaging: s.Averaging = 20
    gamma: s.Gamma = 0.99
    hidden: s.Hidden = BY_TASK
    learning_rate: s.LearningRate = BY_TASK
    rollout: s.Rollout = 512
    batch_size: s.BatchSize = BY_TASK
    epochs: s.Epochs = BY_TASK
    gae_lambda: s.GaeLambda = 0.8
    clip: s.Clip = 0.2
    entropy_weight: s.EntropyWeight = 0.03
    value_weight: s.ValueWeight = 0.5
    clip_norm: s.ClipNorm = 0.5
    deviation: s.Deviation = 0.6
    activation: s.Activation = "tanh"
    auto_scale: s.AutoScale = True
    scale_observations: s.ScaleObservations = False
    body: s.Body = None
    conv: s.Conv = None

    defaults, recipes = tables("option-critic")
    ignores_limits = True

    def examples(self, policy: Policy, rollout: memory.Rollout) -> Example:
        """Targets and advantages, all fixed before the epochs begin."""
        options, steps = policy.options, rollout.batch.scaled(policy.scaler)
        option = Carry(*rollout.carry.T).option.astype("int32")
        value = maths.pick(options.values(steps.observation), option)

        next_values = options.values(steps.next_observation)
        going_on, switching = maths.pick(next_values, option), next_values.max(axis=1) - self.deliberation_cost
        beta = maths.pick(options.endings(steps.next_observation), option)
        arrival = (1 - beta) * going_on + beta * switching

        errors = steps.reward + steps.discount * arrival - value
        advantage = maths.advantages(errors, self.gae_lambda * steps.discount, rollout.ahead)
        return Example(
            steps=steps,
            option=option,
            log_probability=maths.pick(options.actor(steps.observation), option).log_probability(steps.action),
            advantage=maths.standardised(advantage, rollout.live) if self.inner == "ppo" else advantage,
            target=value + advantage,
            worth_keeping=going_on - switching + self.margin,
            live=rollout.live,
        )

    def loss(self, options: Options, batch: Example) -> tuple[Array, Metrics]:
        steps = batch.steps
        policies = options.actor(steps.observation)
        distribution = maths.pick(policies, batch.option)
        log_ratio = distribution.log_probability(steps.action) - batch.log_probability
        q = maths.pick(options.critic(steps.observation), batch.option)
        q = q[:, 0] if q.shape[-1] == 1 else maths.pick(q, steps.action[:, 0])

        # Termination is trained where the option arrives, unless the episode terminated there.
        odds = maths.pick(options.termination(steps.next_observation), batch.option)[:, 0]
        beta = jax.nn.sigmoid(odds)
        beta_entropy = jax.nn.softplus(odds) - beta * odds
        termination_loss = beta * batch.worth_keeping - self.termination_entropy * beta_entropy
        terms = {
            "policy_loss": -maths.clipped_surrogate(log_ratio, batch.advantage, self.clip),
            "value_loss": (q - batch.target) ** 2,
            "termination_loss": (steps.discount > 0) * termination_loss,
            "entropy": distribution.entropy(),
            "option_overlap": overlaps(policies, batch.option).sum(axis=1) / max(self.options - 1, 1),
        }
        mean = {name: maths.mean_over(term, batch.live) for name, term in terms.items()}
        loss = mean["policy_loss"] + mean["termination_loss"] + self.value_weight * mean["value_loss"]
        return loss + self.diversity * mean["option_overlap"] - self.entropy_weight * mean["entropy"], mean

    def update(self, state: State, key: Array) -> tuple[State, Metrics]:
        rollout, store = memory.drain(state.memory, self.gamma)
        examples = self.examples(state.policy, rollout)
        # In one pass over one batch the ratio is 1, and the surrogate's gradient is the plain policy gradient.
        passes = (self.epochs, self.batch_size) if self.inner == "ppo" else (1, len(rollout.live))
        options, optimiser, metrics = state.learner.epochs(state.policy.options, self.loss, examples, key, *passes)
        metrics |= self.describe_options(state.policy.options, examples, Carry(*rollout.carry.T))
        updates = optimiser.count // (passes[0] * (len(rollout.live) // passes[1]))
        average = state.policy.average and maths.averaged(state.policy.average, options, updates, self.averaging)
        return State(state.policy._replace(options=options, average=average), optimiser, store), metrics

    def act(self, policy: Policy, carry: Array, observation: Observation, key: Array, *, explore: bool) -> Decision:
        observation, last = policy.scaler.observation(observation), Carry(*carry.T)
        keys, option = jax.random.split(key, 3), last.option.astype("int32")
        options = policy.options if explore else policy.average or policy.options
        values, beta = options.values(observation), maths.pick(options.endings(observation), option)
        survival = last.survival * (1 - beta)
        if explore:
            ends, best = jax.random.bernoulli(keys[0], beta), maths.epsilon_greedy(values, policy.epsilon, keys[1])
        else:
            # It ends once it more likely than not would have. A threshold on beta alone might never end it.
            ends, best = survival <= 0.5, maths.greedy(values)
        ends |= last.age == 0
        option = jnp.where(ends, best, option)
        distribution = maths.pick(options.actor(observation), option)
        carry = Carry(option, jnp.where(ends, 1, last.age + 1), jnp.where(ends, 1, survival))
        return distribution.sample(keys[2]) if explore else distribution.mode(), jnp.column_stack(carry)

    def observe(self, state: State, steps: Steps) -> State:
        epsilon = state.policy.epsilon * self.epsilon_factor ** jnp.sum(steps.terminated | steps.truncated)
        epsilon = jnp.maximum(epsilon, min(self.epsilon, self.final_epsilon))
        state = state._replace(policy=state.policy._replace(epsilon=epsilon))
        return on_policy.observed(state, steps, state.learner.count)

    def __post_init__(self) -> None:
        require_batch_within_rollout(self)

    def resolve(self, spec: Spec) -> Self:
        require(spec, "continuous", "discrete")
        usual = 0.5 if self.inner == "ppo" else 0.0  # fits standardised advantages
        diversity = usual if self.diversity is None else self.diversity
        # Options that differ must take turns, so a switch has to be cheaper.
        margin, cost = (0.0, 0.01) if diversity else (0.01, 0.02)
        return filled(self, spec, diversity=diversity, margin=margin, deliberation_cost=cost)

    def plan(self, spec: Spec) -> Plan:
        period, by_episode = self.episodes_per_update or self.rollout, self.episodes_per_update is not None
        phase = Phase(partial(on_policy.then_rescale, self.update), 1 / period, period, per_episode=by_episode)
        return Plan((phase,), chunk=1 if by_episode else self.rollout, carry=len(Carry._fields))

    def init(self, spec: Spec, key: Array) -> State:
        def network(outputs: int, key: Array, last_gain: float = 0.02) -> nets.PerOption:
            body = nets.Body(spec, jax.random.fold_in(key, 999), self.body, self.conv)
            layout: dict[str, Any] = dict(options=self.options, separate=self.separate, activation=self.activation)
            return nets.PerOption(body, self.hidden, outputs, key, last_gain=last_gain, **layout)

        keys, by_action = jax.random.split(key, 3), self.action_critic and len(spec.choices) == 1
        scaler = nets.Scaler.of(spec, self.auto_scale, self.gamma, observations=self.scale_observations)
        actor = nets.Actor(spec, network, keys[0], self.deviation, blind=scaler.enabled)
        options = Options(actor, network(1, keys[1]), network(spec.choices[0] if by_action else 1, keys[2]))
        average = options if self.averaging > 1 else None
        policy = Policy(scaler, options, average, jnp.float32(self.epsilon))
        optimiser = nets.Adam.of(options, self.learning_rate, epsilon=1e-5, clip_norm=self.clip_norm)
        plan = self.plan(spec)
        return State(policy, optimiser, memory.rollout_store(spec, self.rollout, plan.chunk, plan.carry))

    def describe_options(self, options: Options, examples: Example, carry: Carry) -> Metrics:
        """Length, usage and divergence. Any one of them alone can hide a collapse."""
        usage = examples.live @ jax.nn.one_hot(examples.option, self.options) / jnp.maximum(examples.live.sum(), 1)
        # Hellinger's distance from the running option to each other one, weighted by that one's usage.
        distance = jnp.sqrt(jax.nn.relu(1 - overlaps(options.actor(examples.steps.observation), examples.option)))
        others = usage * (1 - jax.nn.one_hot(examples.option, self.options)) * examples.live[:, None]
        return {
            "option_length": examples.live.sum() / jnp.maximum(examples.live @ (carry.age == 1), 1),
            "option_divergence": jnp.sum(distance * others) / jnp.maximum(others.sum(), 1e-6),
            **{f"option_usage_{index}": share for index, share in enumerate(usage)},
        }

    def diagnose(self, metrics: Mapping[str, float]) -> Iterator[str]:
        if self.options == 1 or "option_length" not in metrics:
            return
        if metrics["option_length"] < 1.5:
            yield "The options have collapsed to single steps. Raise deliberation_cost or margin."
        if max(metrics[f"option_usage_{index}"] for index in range(self.options)) > 0.95:
            yield "The options have collapsed into one, which runs nearly always. Lower deliberation_cost."
        elif metrics["option_divergence"] < 0.02:
            yield "The options have collapsed into copies: they act alike. Train for longer, or raise diversity."


class Options(NamedTuple):
    actor: nets.Actor
    termination: nets.PerOption
    critic: nets.PerOption

    def values(self, observation: Observation) -> Array:
        """Q(s, option). A critic of single actions is averaged under each option's policy."""
        q = self.critic(observation)
        if q.shape[-1] == 1:
            return q[..., 0]
        return jnp.sum(q * jnp.exp(self.actor(observation)[0][:, :, 0]), axis=-1)

    def endings(self, observation: Observation) -> Array:
        """beta(s, option): the chance that an option ends on arriving here."""
        return jax.nn.sigmoid(self.termination(observation)[..., 0])


class Policy(NamedTuple):
    scaler: nets.Scaler
    options: Options
    average: Options | None  # acts when not exploring
    epsilon: Array


class Carry(NamedTuple):
    """Kept as one vector, which is all zeros at an episode's start."""

    option: Array
    age: Array  # steps that it has run, this one included
    survival: Array  # the chance that it would have lasted this long


class Example(NamedTuple):
    steps: memory.Batch
    option: Array
    log_probability: Array
    advantage: Array
    target: Array
    worth_keeping: Array  # the option's advantage on arrival, with the margin and the cost of a switch
    live: Array
