"""Memory between acting and learning: what is replayed is what was played."""

import jax
import numpy as np
import pytest

import tiltyard
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.game import Agent, Behavior
from tiltyard.game.driven import DrivenGame
from tiltyard.learn import optimization
from tiltyard.learn.agent_tracker import NO_ROW
from tiltyard.learn.algorithms import ppo
from tiltyard.learn.algorithms.value_estimates import estimate
from tiltyard.learn.buffers.table import Table
from tiltyard.nets.models import Actor

from support import small
from support.games import many


class Drifter(Agent):
    """Episodes of any length, shorter and longer than a sequence, at an uneven pace."""

    def __init__(self):
        super().__init__(Behavior("Drift", observations=2, continuous=1, branches=[3]), max_step=20)

    def collect_observations(self, sensor):
        sensor.add(self.academy.rng.normal(0, 3, 2))

    def mask_actions(self, mask):
        mask.forbid(0, int(self.academy.rng.integers(3)))

    def on_action_received(self, actions):
        if self.academy.rng.random() < 0.15:
            self.end_episode()


@pytest.mark.parametrize("trainer", ["ppo", "poca", "sac"])
def test_before_any_update_replayed_log_probabilities_equal_those_recorded(
    local, monkeypatch, trainer
):
    seen = []

    def watch(step, state, *, batches, gather, **others):
        if isinstance(actor := getattr(state.networks, "actor", state.networks), Actor):
            seen.append((actor, gather(batches)))
        return state, {}

    monkeypatch.setattr(optimization, "run_minibatches", watch)
    monkeypatch.setattr(ppo.PPO, "warmup_job", lambda self: None)
    recorded, write = {}, Table.observations
    hyper = {"steps_per_update": 8} if trainer == "sac" else {}
    network = {"memory": {"sequence_length": 4, "memory_size": 8}}
    config = small(700, hyper, network, trainer_type=trainer, time_horizon=6)

    def remember(table, rows):
        recorded.update(zip(table.obs[0][:, 0].tolist(), table.log_prob, strict=True))
        return write(table, rows)

    monkeypatch.setattr(Table, "observations", remember)
    tiltyard.train(config, env=local(lambda seed: DrivenGame(many(Drifter, 5), seed)), seed=1)

    replay = jax.jit(lambda a, b: a(b.obs, b.action_mask, (None,), b.memory)[0].log_prob(b.action))
    assert len(seen) >= 2
    for actor, batches in seen:
        assert 0 < (~batches.loss_mask).mean() < 0.8
        assert np.abs(batches.memory.stored[:, 0]).max() > 0
        for batch in (jax.tree.map(lambda column: column[i], batches) for i in (0, -1)):  # noqa: B023
            expected = [recorded[tag] for tag in batch.obs[0][batch.loss_mask, 0].tolist()]
            np.testing.assert_allclose(replay(actor, batch)[batch.loss_mask], expected, atol=1e-5)


def test_a_critics_memory_runs_through_chunks_and_updates_but_not_past_an_episode():
    def count_steps(picks, memory):
        after, state = np.zeros((len(picks), 1), np.float32), None
        for t in range(len(picks)):
            after[t] = state = (memory.stored[t, 0] if memory.load[t, 0] else state) + 1
        return after[:, 0], after

    table = Table.empty(BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1)), 9)
    table.slot[:] = 0, 1, 0, 1, 0, 1, 0, 1, 1
    table.age[:] = 7, 0, 8, 1, 9, 0, 10, 1, 2  # slot 1 ends an episode in row 3
    table.next[:] = 2, 3, 4, NO_ROW, 6, 7, NO_ROW, 8, NO_ROW
    rows = np.flatnonzero(table.next != NO_ROW)
    found = estimate(
        count_steps, table, rows, {0: np.float32([7]), 1: np.float32([50])}, 1, per_call=3
    )
    assert found.values.tolist() == (table.age + 1).tolist()
    assert found.memory[:, 0].tolist() == table.age.tolist()
    assert found.last_memory == {0: 10, 1: 2}
