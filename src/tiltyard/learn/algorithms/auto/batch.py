"""The minibatches of `auto`: decisions with their n-step returns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiltyard.core.steps import Bools, Floats, Ints, Observations
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.algorithms.auto import novelty
from tiltyard.learn.algorithms.auto.shifts import shifted
from tiltyard.learn.buffers.table import Table
from tiltyard.nets.memory import Memory

_LEAST_MEAN_BONUS = 0.01


class Later(NamedTuple):
    """The states that complete the returns: [lengths * n, ...], the shortest returns first."""

    obs: Any  # with memory, the indices of those in the minibatch
    action_mask: Any
    action: Any
    rewards: Any  # [..., signals] on the way here, discounted
    discounts: Any  # [..., signals] of this state; 0 after a termination
    novelty: Any  # of the first state on the way here; its mean is 1
    novelty_discount: Any
    terminated: Any
    failed: Any  # terminated, and not by a success
    noise: Any  # [..., continuous]


class Minibatch(NamedTuple):
    """n decisions, and what followed them."""

    weights: Any  # of the loss: equal, but 0 for a row that has no outcome here
    obs: Any
    action_mask: Any
    action: Any
    memory: Memory | None
    rewards: Any  # [n, signals] of the decision itself
    noise: Any  # [n, continuous]
    later: Later


class Transitions(NamedTuple):
    """The rows of one update, from which its minibatches are gathered."""

    table: Table
    rewards: Floats  # [rows, signals] of each row's decision
    successes: Bools  # [rows]: whether a success led to the row
    gammas: Floats  # [signals]
    episodic: Bools  # [signals]: whether a termination ends the return
    lengths: Sequence[int]  # of the returns, in steps
    continuous: int  # actions
    rng: np.random.Generator
    cameras: tuple[int, ...] = ()  # the sensors whose images are shifted

    def gather(self, batches: Ints) -> Minibatch:
        """From [minibatches, time, columns] of rows. Without memory only time 0 is learned."""
        table = self.table
        recurrent = bool(table.memory.shape[1])
        rows = batches.reshape(len(batches), -1) if recurrent else batches[:, 0]
        returns = [n_step_rewards(table, rows, self.rewards, self.gammas, n) for n in self.lengths]
        rewards, discounts, later_rows, steps = map(np.hstack, zip(*returns, strict=True))
        if recurrent:
            follows = table.next[np.roll(batches, 1, axis=1)] == batches
            follows &= table.slot[np.roll(batches, 1, axis=1)] == table.slot[batches]
            memory = Memory(table.memory.take(batches, axis=0), load=~follows)
            index_in_batch = np.zeros(len(table.next), np.int32)
            index_in_batch[rows] = np.arange(rows.shape[1])
            later_obs: Any = index_in_batch[later_rows]
        else:
            memory = None
            later_obs = self._observations(later_rows)
        loss_mask = table.next[rows] != NO_ROW
        terminated = table.terminated[later_rows]
        bonus = table.novelty[table.next[rows]] * loss_mask
        later = Later(
            obs=later_obs,
            action_mask=table.action_mask.take(later_rows, axis=0),
            action=table.action.take(later_rows, axis=0),
            rewards=rewards,
            discounts=discounts * ~(terminated[..., None] & self.episodic),
            novelty=np.tile(bonus / max(bonus.mean(), _LEAST_MEAN_BONUS), len(self.lengths)),
            novelty_discount=(novelty.GAMMA**steps).astype(np.float32),
            terminated=terminated,
            failed=terminated & ~self.successes[later_rows],
            noise=self._noise(later_rows),
        )
        return Minibatch(
            weights=(loss_mask / loss_mask.sum(1, keepdims=True)).astype(np.float32),
            obs=self._observations(rows),
            action_mask=table.action_mask.take(rows, axis=0),
            action=table.action.take(rows, axis=0),
            memory=memory,
            rewards=self.rewards.take(rows, axis=0),
            noise=self._noise(rows),
            later=later,
        )

    def _noise(self, rows: Ints) -> Floats:
        return self.rng.standard_normal((*rows.shape, self.continuous), np.float32)

    def _observations(self, rows: Ints) -> Observations:
        columns = enumerate(self.table.observations(rows))
        return tuple(shifted(each, self.rng) if i in self.cameras else each for i, each in columns)


def n_step_rewards(
    table: Table, rows: Ints, rewards: Floats, gammas: Floats, steps: int
) -> tuple[Floats, Floats, Ints, Ints]:
    """Follow each row for `steps`, or as far as its links go.

    `rewards` is [rows of the table, signals]. Returns their discounted sum on the way, the discount
    of what comes after, the row reached, and the number of steps to it.
    """
    n_step_reward = np.zeros((*rows.shape, len(gammas)), np.float32)
    discounts = np.ones_like(n_step_reward)
    taken = np.zeros_like(rows)
    for _ in range(steps):
        after = table.next[rows]
        going = after != NO_ROW
        n_step_reward += discounts * rewards.take(rows, axis=0) * going[..., None]
        discounts *= np.where(going[..., None], gammas, np.float32(1))
        rows = np.where(going, after, rows)
        taken += going
    return n_step_reward, discounts, rows, taken
