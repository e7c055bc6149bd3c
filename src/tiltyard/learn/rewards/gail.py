"""GAIL: a reward for steps that a discriminator takes for demonstrations.

With VAIL it must pass what it knows through a noisy bottleneck, which keeps it from winning early.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import BehaviorSettings, GAILSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.optimization import Losses, TrainState
from tiltyard.learn.rewards.base import Constants, Signal, SignalState
from tiltyard.nets.body import Body
from tiltyard.nets.heads import one_hot
from tiltyard.nets.layers import Linear, parameter
from tiltyard.nets.normalizer import Scalings, including
from tiltyard.nets.vision import as_floats

_EPSILON = 1e-7
_PENALTY = 10.0  # on the discriminator's slope
_CODE, _INFORMATION, _BETA_RATE = 128, 0.5, 0.0005  # VAIL's bottleneck: width, limit, and tuning
_SMALL_STD = 0.01


class Inputs(NamedTuple):
    """What the discriminator sees of n steps."""

    obs: Any
    action: Any  # with `use_actions`: the action and `terminated`. Otherwise no columns


class Minibatch(NamedTuple):
    """As many steps of the agents as of the demonstrations."""

    policy: Inputs
    expert: Inputs
    mix: Inputs  # a uniform weight for each number
    noise: Any  # [3, n, code] with VAIL


class Bottleneck(eqx.Module):
    """The noisy layer of VAIL."""

    mean: Linear
    std: Array
    beta: Array  # the weight of its limit, which is tuned and not learned


class Discriminator(eqx.Module):
    """Tells demonstrations from the steps of the agents."""

    body: Body
    bottleneck: Bottleneck | None
    output: Linear

    def __call__(self, inputs: Inputs, scalings: Scalings, noise: Any = 0.0) -> tuple[Array, Array]:
        """The logit that each row is a demonstration, and the code that it was computed from."""
        code, _ = self.body(inputs.obs, scalings, extra=inputs.action)
        if self.bottleneck is None:
            return self.output(code)[:, 0], code
        code = self.bottleneck.mean(code)
        return self.output(code + self.bottleneck.std * noise)[:, 0], code


def slope_penalty(discriminator: Discriminator, batch: Minibatch, scalings: Scalings) -> Array:
    """Between the two kinds of rows, and along the first observation only, as in ML-Agents."""
    policy, expert = jax.tree.map(as_floats, (batch.policy, batch.expert))
    obs, action = jax.tree.map(lambda w, a, b: w * a + (1 - w) * b, batch.mix, policy, expert)
    first = next(i for i, column in enumerate(obs) if column.size)

    def probability(column: Array) -> Array:
        inputs = Inputs((*obs[:first], column, *obs[first + 1 :]), action)
        return jax.nn.sigmoid(discriminator(inputs, scalings, batch.noise[2])[0]).sum()

    gradient = jax.grad(probability)(obs[first])
    if scaling := scalings[first]:
        # In its own units, the slope along a value that hardly varies would outweigh all else.
        gradient *= jnp.where(scaling.std < _SMALL_STD, scaling.std, 1)
    slope = jnp.sqrt((gradient**2).sum(1) + _EPSILON)
    return _PENALTY * ((slope - 1) ** 2).mean()


def loss(
    discriminator: Discriminator, batch: Minibatch, scalings: Scalings
) -> tuple[Array, Losses]:
    policy, policy_code = discriminator(batch.policy, scalings, batch.noise[0])
    expert, expert_code = discriminator(batch.expert, scalings, batch.noise[1])
    losses = {
        "Losses/GAIL Loss": (jax.nn.softplus(-expert) + jax.nn.softplus(policy)).mean(),
        "Policy/GAIL Grad Mag Loss": slope_penalty(discriminator, batch, scalings),
    }
    total = jnp.stack([*losses.values()]).sum()
    if neck := discriminator.bottleneck:
        squares = 0.5 * (policy_code**2 + expert_code**2) + neck.std**2
        kl = -(1 + jnp.log(neck.std**2) - squares).sum(1).mean()
        total += jax.lax.stop_gradient(neck.beta) * (kl - _INFORMATION)
        losses |= {"Losses/GAIL KL Loss": kl, "Policy/GAIL Beta": neck.beta}
    losses["Policy/GAIL Policy Estimate"] = jax.nn.sigmoid(policy).mean()
    losses["Policy/GAIL Expert Estimate"] = jax.nn.sigmoid(expert).mean()
    return total, losses


class GAIL(Signal):
    """Its normalizers count only the demonstrations."""

    follows_the_policy = False

    def __init__(
        self, spec: BehaviorSpec, behavior: BehaviorSettings, settings: GAILSettings, demos: Table
    ) -> None:
        super().__init__(spec, behavior, settings)
        self._use_actions, self._use_vail = settings.use_actions, settings.use_vail
        self._demos, self._demo_rows = demos, np.flatnonzero(demos.next != NO_ROW)

    def initial_state(self, rng: np.random.Generator) -> SignalState:
        model, moments = super().initial_state(rng)
        return SignalState(model, including(moments, self._demos.obs, self._demo_rows))

    def model(self, rng: np.random.Generator) -> TrainState:
        actions = self._spec.actions
        body = self._body(rng, (actions.continuous + actions.choices + 1) * self._use_actions)
        neck = None
        if self._use_vail:
            mean = Linear.he(rng, body.width, _CODE, 0.1)
            neck = Bottleneck(mean, parameter(np.ones(_CODE)), parameter(np.zeros(())))
        output = Linear.xavier(rng, _CODE if neck else body.width, 1, 0.2)
        return TrainState.create(Discriminator(body, neck, output))

    def inputs(self, table: Table, rows: Ints) -> Inputs:
        return self._with_actions(table, rows, *self._actions(table, rows))

    def minibatches(self, table: Table, rows: Ints, rng: np.random.Generator) -> Minibatch:
        spec = self._spec.actions
        demo_rows = rng.choice(self._demo_rows, rows.shape)
        action = self._demos.action.take(demo_rows, axis=0)
        continuous = action[..., : spec.continuous].clip(-1, 1)
        expert = self._with_actions(self._demos, demo_rows, continuous, one_hot(action, spec))
        mix = jax.tree.map(lambda column: rng.random(column.shape, np.float32), expert)
        size = (len(rows), 3, rows.shape[1], _CODE * self._use_vail)
        return Minibatch(
            self.inputs(table, rows), expert, mix, rng.standard_normal(size, np.float32)
        )

    @staticmethod
    def reward(state: TrainState, inputs: Inputs, c: Constants) -> Array:
        """-log(1 - D), which is always positive."""
        logit, _ = state.networks(inputs, c.scalings)
        return jnp.minimum(jax.nn.softplus(logit), -np.log(_EPSILON))

    @staticmethod
    def step(state: TrainState, batch: Minibatch, c: Constants) -> tuple[TrainState, Losses]:
        state, losses = state.minimize(lambda d: loss(d, batch, c.scalings), c.learning_rate)
        if neck := state.networks.bottleneck:
            beta = neck.beta + _BETA_RATE * (losses["Losses/GAIL KL Loss"] - _INFORMATION)
            state = eqx.tree_at(lambda s: s.networks.bottleneck.beta, state, jnp.maximum(beta, 0))
        return state, losses

    def _with_actions(self, table: Table, rows: Ints, *parts: Any) -> Inputs:
        terminated = table.terminated[table.next[rows]][..., None]
        action = np.concatenate([*parts, terminated], axis=-1, dtype=np.float32)
        return Inputs(table.observations(rows), action if self._use_actions else action[..., :0])
