"""Who is in a group when, and what POCA's critic makes of it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Steps
from tiltyard.learn.agent_tracker import NO_ROW, AgentTracker, Choices
from tiltyard.learn.algorithms import poca, ppo
from tiltyard.learn.buffers.rollout import Rollout
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.groups import Groups
from tiltyard.nets.memory import Memory

SPEC = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1))
SOURCE = (0, "A")


def steps(agents, reward=0.0, group=1, interrupted=False, tags=None):
    if not (n := len(agents)):
        return None
    obs = np.float32(tags or agents)[:, None]
    plain = Steps.plain(
        SPEC, np.array(agents), (obs,), np.full(n, reward, "f"), np.full(n, interrupted)
    )
    return plain._replace(group=np.full(n, group))


def test_the_dead_pass_their_future_to_survivors_and_newcomers_join():
    groups = Groups()
    assert groups.add(SOURCE, 0, None, steps([7, 8])) == [([0, 1], False, 0), ([1, 0], False, 0)]
    # 7 dies with a reward of 5, 8 goes on with 2, and 9 joins.
    terminated, survivor, newcomer = groups.add(SOURCE, 2, steps([7], 5), steps([8, 9], 2))
    assert terminated == ([3], False, 2)
    assert (survivor, newcomer) == (([3, 4], False, 5), ([4, 3], False, 0))
    # Both die and start again within one report.
    *ended, again, _ = groups.add(SOURCE, 5, steps([8, 9]), steps([8, 9]))
    assert ended == [([5], True, 0), ([6], True, 0)]
    assert again.members == [7, 8]


def test_a_death_between_decisions_counts_its_own_last_observation():
    groups = Groups()
    groups.add(SOURCE, 0, None, steps([7, 8]))
    assert groups.add(SOURCE, 2, steps([7], 1, group=0), None) == [([2, 1], False, 0)]
    assert groups.add(SOURCE, 3, None, steps([8])) == [([3], False, 1)]


def test_a_time_limit_keeps_everyone_and_other_groups_and_games_stay_apart():
    groups = Groups()
    groups.add(SOURCE, 0, None, steps([7, 8]))
    assert groups.add(SOURCE, 2, None, steps([5], group=2))[0].members == [2]
    assert groups.add((1, "A"), 3, None, steps([7]))[0].members == [3]
    assert [c.members for c in groups.add(SOURCE, 4, None, steps([1, 2], group=0))] == [[4], [5]]
    ended = groups.add(SOURCE, 6, steps([7, 8], interrupted=True), None)
    assert ended == [([6, 7], False, 0), ([7, 6], False, 0)]


AGENTS = st.lists(st.integers(0, 4), max_size=4, unique=True)


@given(st.lists(st.tuples(AGENTS, AGENTS, st.booleans()), min_size=10, max_size=40))
def test_each_decision_is_learned_once_beside_its_mates_latest_rows_across_updates(reports):
    settings = BehaviorSettings(trainer_type="poca", time_horizon=3)
    algorithm, tracker = poca.POCA(SPEC, settings), AgentTracker(SPEC.actions, groups=True)
    latest, expected, tag = {}, {}, 1
    for ending, deciding, update in [*reports, (list(range(5)), [], True)]:
        ending = [agent for agent in ending if agent in latest]
        tags = list(range(tag, tag := tag + len(deciding)))
        latest = {a: t for a, t in latest.items() if a not in ending} | dict(
            zip(deciding, tags, strict=True)
        )
        expected |= {t: [t, *sorted(set(latest.values()) - {t})] for t in tags}
        column = np.float32(tags)[:, None]
        decided = (steps(deciding, tags=tags), Choices(-column, column, column[:, :0]))
        tracker.add(SOURCE, steps(ending), decided if deciding else None)
        if tracker.backlog:
            algorithm.buffer.add(tracker.flush())
        if update:
            table, rows, _ = algorithm.buffer.pop_rollout()
            view = algorithm._critic_inputs(table, rows)
            for present, obs, action in zip(view.present, view.obs[0], view.action, strict=True):
                own, *mates = obs[present, 0].tolist()
                assert [own, *sorted(mates)] == expected.pop(own)
                assert (action[present] == -obs[present]).all()
    assert not expected


def networks():
    settings = BehaviorSettings(trainer_type="poca", network_settings={"hidden_units": 6})
    return poca.POCA(SPEC, settings).initial_state(np.random.default_rng(0)).networks


def no_memory(n):
    return Memory.starting_with(np.zeros((1, n, 0)))


def test_what_the_value_and_the_baseline_can_see():
    obs, action = np.tile([1.0, 2, 3, 4], (7, 1)), np.tile([0.5, -1, 1, 0], (7, 1))
    obs[1], action[1] = obs[0, [0, 2, 1, 3]], action[0, [0, 2, 1, 3]]  # the mates change places
    obs[2, 3] = action[2, 3] = action[3, 0] = action[4, 1] = obs[5, 1] = obs[6, 0] = -9
    group = poca.Group(
        np.tile([True, True, True, False], (7, 1)), (obs[..., None],), action[..., None]
    )
    judged, _ = poca._estimate_group(networks().critic, group, (None,), no_memory(7))
    changed = {
        kind: ~np.isclose(v["extrinsic"], v["extrinsic"][0], atol=1e-5)
        for kind, v in judged.items()
    }
    #      as it was, the order, an absent member, its own action, a mate's, a mate's view, its own
    assert changed["Value"].tolist() == [False, False, False, False, False, True, True]
    assert changed["Baseline"].tolist() == [False, False, False, False, True, True, True]


def test_the_loss_weighs_value_and_baseline_which_know_the_groups_size():
    zeroed = jax.tree.map(jnp.zeros_like, networks())
    only_size = jnp.zeros((7, 1)).at[-1].set(3.0)
    made = eqx.tree_at(
        lambda n: (n.critic.outputs["extrinsic"].weight, n.critic.most_members),
        zeroed,
        (only_size, 4.0),
    )
    view = poca.Group(np.array([[True, False]]), (np.ones((1, 2, 1)),), np.ones((1, 2, 1)))
    one, returns = np.ones((1, 1)), {"extrinsic": np.array([0.5])}
    batch = ppo.Minibatch(
        np.array([True]),
        (one,),
        one[:, :0],
        None,
        one,
        one,
        np.zeros(1),
        view,
        no_memory(1),
        returns,
    )
    total, losses = poca.loss(made, batch, (None,), ppo.Coefficients(0, 0.2, 0))
    error = (3 * (2 * 1 / 4 - 1) - 0.5) ** 2
    assert (losses["Losses/Value Loss"], losses["Losses/Baseline Loss"]) == (error, error)
    assert total == pytest.approx(0.5 * (error + 0.5 * error))


def test_value_plus_advantage_is_the_lambda_return():
    table = Table.empty(SPEC, 3)._replace(next=np.array([1, 2, NO_ROW]))
    reward, value, rows = np.float32([1, 2, 0]), np.float32([7, 4, 10]), np.arange(2)
    gains = ppo.advantages(Rollout(table, rows, rows), reward, value, table.terminated, 0.5, 0.25)
    last = 2 + 0.5 * 10
    assert (value + gains)[:2] == pytest.approx([1 + 0.5 * (0.75 * 4 + 0.25 * last), last])
