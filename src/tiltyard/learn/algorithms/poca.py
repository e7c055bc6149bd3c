"""MA-POCA: PPO with a critic that sees the whole group, whose members come and go.

The value sees all members' observations. The baseline also sees what the others did, but not what
the agent did, so the λ-return less the baseline is the agent's own contribution. `learn.groups`
decides who is a member, and credits one that has terminated with the future of the others.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Ints
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.algorithms.base import Networks, UpdateContext, UpdateJob
from tiltyard.learn.algorithms.ppo import (
    PPO,
    BySignal,
    Coefficients,
    Minibatch,
    actor_loss,
    value_error,
)
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.jit import compiled
from tiltyard.learn.optimization import Losses, Stats, TrainState
from tiltyard.nets.attention import Attention
from tiltyard.nets.encoder import Encoder
from tiltyard.nets.heads import one_hot
from tiltyard.nets.layers import Linear, SwishStack, parameter
from tiltyard.nets.memory import LSTM, Memory, recall
from tiltyard.nets.models import Actor, value_heads
from tiltyard.nets.normalizer import Scalings


class Group(NamedTuple):
    """[n, members, ...]. In a decision the agent itself comes first."""

    present: Any
    obs: Any
    action: Any  # the continuous samples, then the branches one-hot


class GroupCritic(eqx.Module):
    """Attention over a group. Its fields name tensors of a checkpoint."""

    encoder: Encoder
    seeing: Linear  # embeds a member
    acting: Linear  # embeds a member with its action
    attention: Attention
    stack: SwishStack
    lstm: LSTM | None
    outputs: dict[str, Linear]
    most_members: Array  # ever seen

    def __init__(
        self, rng: np.random.Generator, spec: BehaviorSpec, settings: BehaviorSettings
    ) -> None:
        network = settings.network_settings
        actions = spec.actions.continuous + spec.actions.choices
        units = network.hidden_units
        self.encoder = Encoder(rng, spec.observations, network)
        self.seeing = Linear.small(rng, self.encoder.width, units)
        self.acting = Linear.small(rng, self.encoder.width + actions, units)
        self.attention = Attention(rng, units)
        self.stack = SwishStack(rng, units, units, max(network.num_layers, 1))
        self.lstm = LSTM(rng, units, network.memory_size) if network.memory else None
        self.outputs = value_heads(rng, settings.reward_signals.active, network.output_width + 1)
        self.most_members = parameter(np.ones(()))

    def __call__(
        self, group: Group, scalings: Scalings, memory: Memory
    ) -> tuple[dict[str, BySignal], Array]:
        """[n] values and baselines by signal. The memory holds the LSTM state of each."""
        n, members = group.present.shape
        obs = [column.reshape(n * members, *column.shape[2:]) for column in group.obs]
        encoded = self.encoder(obs, scalings).features.reshape(n, members, -1)
        seen = jax.nn.swish(self.seeing(encoded))
        mates = jax.nn.swish(self.acting(jnp.concatenate([encoded, group.action], axis=2)[:, 1:]))
        views = {"Value": seen, "Baseline": jnp.concatenate([seen[:, :1], mates], axis=1)}
        count = 2 * group.present.sum(1, keepdims=True) / jax.lax.stop_gradient(self.most_members)
        estimates, next_memory = dict[str, BySignal](), []
        for (kind, view), stored in zip(views.items(), jnp.split(memory.stored, 2, 2), strict=True):
            x = self.stack(self.attention(view, group.present))
            x, after = recall(self.lstm, x, Memory(stored, memory.load))
            x = jnp.hstack([x, count - 1])
            estimates[kind] = {name: head(x)[:, 0] for name, head in self.outputs.items()}
            next_memory.append(after)
        return estimates, jnp.hstack(next_memory)


def loss(
    networks: Networks, batch: Minibatch, scalings: Scalings, c: Coefficients
) -> tuple[Array, Losses]:
    policy_loss, losses = actor_loss(networks.actor, batch, scalings, c)
    estimates, _ = networks.critic(batch.critic_inputs, scalings, batch.critic_memory)
    value, baseline = (value_error(estimates[kind], batch) for kind in ("Value", "Baseline"))
    losses |= {"Losses/Value Loss": value, "Losses/Baseline Loss": baseline}
    return policy_loss + 0.5 * (value + 0.5 * baseline), losses


_estimate_group = compiled(GroupCritic.__call__)


class POCA(PPO):
    """PPO with `GroupCritic`. Its baseline, and not its value, is subtracted from the return."""

    loss = staticmethod(loss)

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        super().__init__(spec, settings)
        self._critic_memory_size *= 2

    def initial_state(self, rng: np.random.Generator) -> TrainState:
        actor = Actor(rng, self._spec, self._settings)
        return TrainState.create(Networks(actor, GroupCritic(rng, self._spec, self._settings)))

    def update(
        self, state: TrainState, job: UpdateJob, rewards: BySignal, context: UpdateContext
    ) -> tuple[TrainState, Stats]:
        before = state.networks.critic.most_members
        most = np.maximum(np.asarray(before), job.table.members.shape[1], dtype=np.float32)
        most = jax.device_put(most, before.sharding)
        state = eqx.tree_at(lambda s: s.networks.critic.most_members, state, most)
        return super().update(state, job, rewards, context)

    def _run_critic(
        self, networks: Networks, table: Table, scalings: Scalings, rows: Ints, memory: Memory
    ) -> Any:
        return _estimate_group(networks.critic, self._critic_inputs(table, rows), scalings, memory)

    def _critic_inputs(self, table: Table, rows: Ints) -> Group:
        actions = self._spec.actions
        serials = table.members[rows]
        members = np.searchsorted(table.serial, serials)
        action = table.action.take(members, axis=0)
        action = np.concatenate([action[..., : actions.continuous], one_hot(action, actions)], -1)
        return Group(serials != NO_ROW, table.observations(members), action)
