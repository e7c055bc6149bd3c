"""The parts of `auto`, each against a plain twin or a known answer."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.core.steps import Actions, Steps
from tiltyard.learn.agent_tracker import NO_ROW, Choices
from tiltyard.learn.algorithms.auto import choices, defaults, jumps, novelty, shifts, successes
from tiltyard.learn.algorithms.auto.algorithm import Auto
from tiltyard.learn.algorithms.auto.batch import n_step_rewards
from tiltyard.learn.algorithms.auto.critic import QNetwork, Scale
from tiltyard.learn.algorithms.auto.horizon import rising_gammas
from tiltyard.learn.buffers.replay import Favoured, ReplayBuffer
from tiltyard.learn.buffers.table import Table
from tiltyard.learn.exploration import EzGreedy
from tiltyard.learn.policy import Decision
from tiltyard.nets.normalizer import including, normalizers, scalings

ACTIONS = ActionSpec(1, (3, 2))
SPEC = BehaviorSpec((ObservationSpec((1,)),), ACTIONS)
ROW = st.tuples(st.integers(-3, 3), st.sampled_from(["goes on"] * 4 + ["last"]))


@given(st.lists(ROW, min_size=1, max_size=20), st.integers(1, 5))
def test_a_return_stops_at_the_end_of_the_links(rows, steps):
    rewards, kinds = map(np.array, zip(*rows, (0, "last"), strict=True))
    index, gammas = np.arange(len(kinds)), np.float32([0.5, 0.9])
    table = Table.empty(SPEC, len(index))._replace(
        next=np.where(kinds == "last", NO_ROW, index + 1)
    )
    *found, _ = n_step_rewards(table, index, np.float32(np.c_[rewards, -rewards]), gammas, steps)
    for start, n_step_reward, discounts, later in zip(index, *found, strict=True):
        end = start
        while end - start < steps and kinds[end] != "last":
            end += 1
        sums = [sum(r * g**k for k, r in enumerate(rewards[start:end])) for g in gammas]
        assert later == end
        assert n_step_reward == pytest.approx([sums[0], -sums[1]], abs=1e-5)
        assert discounts == pytest.approx(gammas ** (end - start))


def test_a_new_scale_changes_no_value():
    rng = np.random.default_rng(0)
    q = jax.tree.map(lambda w: rng.normal(size=w.shape), QNetwork(rng, 4, 8, 1, ACTIONS, 2))
    old = Scale(np.float32([1, -50]), np.float32([4, 900]), np.float32(1))
    new = Scale(np.float32([7, 300]), np.float32([0.1, 1e4]), np.float32(9))
    state, action = rng.normal(size=(6, 4)), rng.uniform(-1, 1, (6, 1))
    chosen = np.c_[np.eye(3)[rng.integers(3, size=6)], np.eye(2)[rng.integers(2, size=6)]]
    latent = q.latent(state, action)
    before = old.mean + old.spread * q.values(latent).of(chosen)
    after = new.mean + new.spread * q.rescaled(old, new).values(latent).of(chosen)
    np.testing.assert_allclose(after, before, rtol=1e-3)
    assert np.ptp(before, axis=0).min() > 1


@given(arrays(np.float32, (4, 5, 1), elements=st.integers(-100, 100)))
def test_the_first_scales_are_the_moments_of_all_returns_so_far(batches):
    scale = Scale.unknown(1)
    for count, returns in enumerate(batches):
        scale = scale.including(returns, returns / 2, np.full(5, 0.2, np.float32), count)
    assert scale.mean[0] == pytest.approx(batches.mean(), abs=1e-3)
    assert scale.variance[0] == pytest.approx(batches.var(), rel=1e-4, abs=1e-3)
    assert scale.reward_square == pytest.approx((batches**2).mean() / 4, rel=1e-4)


def test_normalising_hides_no_small_value_and_keeps_padding_zero():
    sensors, rng = (ObservationSpec((2,)), ObservationSpec((3, 2))), np.random.default_rng(0)
    vectors, entities = rng.normal(size=(500, 2)) * [1e-6, 1e6], rng.normal(size=(500, 3, 2)) * 400
    entities[:, 2] = 0
    moments = including(normalizers(sensors, True, True), (vectors, entities), slice(None))
    of_vectors, of_entities = scalings(moments)
    assert np.std(of_vectors(vectors), axis=0) == pytest.approx(1, abs=0.01)
    assert np.std(of_entities(entities)[:, :2]) == pytest.approx(1, abs=0.01)
    assert not of_entities(entities)[:, 2].any()


@pytest.mark.parametrize(
    ("rewards", "terminated", "expected"),
    [
        ([0, 0, 0, 1, -1, 0], [0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 0, 0]),
        ([1, 1, 1], [0, 0, 1], [1, 1, 1]),
        ([-1, -1, -1, -1, -0.5, -9], [0, 0, 0, 1, 0, 1], [0, 0, 0, 1, 1, 0]),
    ],
    ids=["rare rewards", "a reward for each step", "a penalty for each step"],
)
def test_what_counts_as_a_success(rewards, terminated, expected):
    table = episodes(len(rewards) + 1)._replace(
        reward=np.float32([0, *rewards]), terminated=np.bool_([0, *terminated])
    )
    assert successes.reached(table).tolist() == [0, *expected]


def episodes(*lengths):
    table = Table.empty(SPEC, sum(lengths))
    table.next[:] = np.arange(1, sum(lengths) + 1)
    table.next[np.cumsum(lengths) - 1] = NO_ROW
    return table


def test_the_steps_before_a_success_are_rehearsed_until_there_are_many():
    table = episodes(5, 4, 300)
    favoured = successes.rehearsal(table, np.array([7, 308]), 0.25)
    assert sorted(favoured.rows) == [5, 6, *range(208, 308)]
    assert successes.rehearsal(table, np.arange(9, 21), 0.25).share == 0.125
    assert successes.rehearsal(table, np.arange(9, 109), 0.25) is None
    buffer = ReplayBuffer.of(SPEC, table._replace(serial=np.arange(309)))
    sample = buffer.sample_n_step(np.random.default_rng(0), 4000, 1, 1, Favoured([5], 0.25))
    assert (sample.serial == 5).mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(
    ("found", "updates", "share"),
    [(99, 0, 0.15), (100, 0, 0.3 / 11), (0, 9000, 0.3 / 13)],
    ids=["rare successes", "enough successes", "a warm start"],
)
def test_held_actions_fade_slowly_only_while_successes_are_rare(found, updates, share):
    spec = BehaviorSpec(SPEC.observations, ActionSpec(0, (2,)))
    table = episodes(300)._replace(reward=np.float32(np.arange(300) >= 300 - found))
    auto = Auto(spec, BehaviorSettings(trainer_type="auto"))
    auto.buffer = ReplayBuffer.of(SPEC, table)
    state = auto.initial_state(np.random.default_rng(0))
    auto.go_on_from(state._replace(adam=state.adam._replace(count=updates)))
    assert auto.ez_greedy_share(20_000) == pytest.approx(share)


def test_a_success_that_no_stored_step_leads_to_is_not_counted():
    table = episodes(3, 3)._replace(reward=np.float32([0, 0, 0, 1, 0, 0]))
    assert not successes.reached(table).any()


def visit(memory, slots, ages, values):
    steps = SimpleNamespace(obs=(np.float32(values)[:, None],))
    return memory.visit(SimpleNamespace(steps=steps, slot=np.array(slots), age=np.array(ages)))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30), st.sampled_from([1e-3, 1, 1e6]))
def test_only_the_first_visit_of_an_episode_is_new(cells, scale):
    memory, n = novelty.EpisodicMemory(SPEC), len(cells)
    expected = [float(cell not in cells[:i]) for i, cell in enumerate(cells)]
    for slot in (0, 1, 0):  # another agent, and another episode
        got = visit(memory, [slot] * n, range(n), np.multiply(cells, scale))
        assert got.tolist() == pytest.approx(expected, abs=1e-4)


def test_a_state_near_an_earlier_one_is_partly_new():
    got = visit(novelty.EpisodicMemory(SPEC), [0] * 3, range(3), [0, 11, 1])
    assert got.tolist() == pytest.approx([1, 1, 0.3])


def test_the_weight_of_novelty_falls_with_successes_and_with_progress():
    weights = [novelty.weight(np.float32(n), x) for n, x in [(0, 0), (12, 0), (0, 0.75), (100, 0)]]
    assert weights == [1, 0.25, 0.25, 0]


def test_a_choice_that_the_policy_had_ruled_out_comes_back():
    spec, scores, mask = ActionSpec(0, (2,)), np.float32([[0, 0.1]]), np.ones((1, 2), bool)

    def error(logits):
        log_probs = jax.nn.log_softmax(logits)
        return choices.policy_error(log_probs, scores / 0.005, mask, spec, inertia=0.9)[0]

    assert jax.grad(error)(np.float32([[0, -30]]))[0, 1] < -0.1


def test_a_failure_ends_the_bonuses_to_come():
    usual, failed = novelty.target(np.ones(2), np.zeros(2), 0.75, np.array([False, True]))
    assert (usual, failed) == (0, -0.75)


def test_the_gap_is_to_the_best_choices_that_are_allowed():
    advantages = np.float32([[0.1, 9, -0.1, 0.05, -0.05]] * 2)
    mask, chosen = (
        np.array([[1, 0, 1, 1, 1]] * 2, bool),
        np.array([[1, 0, 0, 1, 0], [0, 0, 1, 0, 1]]),
    )
    gap = choices.action_gap(advantages[:, None], chosen, advantages, mask, ACTIONS)
    assert gap[:, 0] == pytest.approx([0, -0.3], abs=1e-6)


def test_the_policy_comes_to_rest_at_the_softmax_of_the_scores():
    spec, scores, mask = ActionSpec(0, (3,)), np.float32([[0, 0.005, 0.01]]), np.ones((1, 3), bool)

    def error(logits):
        log_probs = jax.nn.log_softmax(logits)
        return choices.policy_error(log_probs, scores / 0.005, mask, spec, inertia=0.9)[0]

    np.testing.assert_allclose(jax.grad(error)(scores / 0.005), 0, atol=1e-6)
    tenth_of_the_way = jax.nn.softmax(np.float32([[0, 0.1, 0.2]]))
    np.testing.assert_allclose(jax.grad(error)(0 * scores), 1 / 3 - tenth_of_the_way, atol=1e-6)


def test_the_discount_rises_to_gamma_and_never_past_it():
    gammas = np.float32([0.99, 0.9, 0.5])
    assert rising_gammas(gammas, 0.2, 0, 0) == pytest.approx([0.95, 0.8, 0.5])
    assert rising_gammas(gammas, 0.2, 9000, 0).tolist() == gammas.tolist()
    assert rising_gammas(gammas, 0.2, 0, 0.5).tolist() == gammas.tolist()


def test_updates_become_rarer_only_without_continuous_actions():
    discrete = BehaviorSpec(SPEC.observations, ActionSpec(0, (3,)))
    steps = (0, 4000, 8000, 10**6)
    assert [defaults.steps_per_update(discrete, 8, n) for n in steps] == [1, 1, 2, 3]
    assert [defaults.steps_per_update(SPEC, 8, n) for n in steps] == [1, 1, 1, 1]


class Crowd:
    """Agents whose policy always answers 0, and for which choice 1 is masked."""

    def __init__(self, share, n=200):
        self.ez_greedy, self.n = (
            EzGreedy(ACTIONS, np.random.default_rng(0), lambda _: self.share),
            n,
        )
        obs, zeros = (np.zeros((n, 1), np.float32),), np.zeros(n, np.float32)
        self.share, self.steps = share, Steps.plain(SPEC, np.arange(n), obs, zeros, zeros > 0)
        self.steps.action_mask[:, 1] = False

    def decide(self, game=0):
        zeros = np.zeros((self.n, 3), np.float32)
        actions = Actions(zeros[:, :1], zeros[:, 1:].astype(np.int32))
        decision = Decision(actions, Choices(zeros, zeros, zeros[:, :0]), zeros[:, 0], zeros[:, :0])
        return self.ez_greedy.apply(
            [((game, "A"), self.steps)], self.steps.action_mask, decision, 0
        )


def test_held_actions_take_their_share_and_respect_masks():
    crowd = Crowd(0.3)
    decisions = [crowd.decide() for _ in range(300)]
    action = np.array([decision.choices.action for decision in decisions])
    strayed = action[..., 0] != 0
    assert strayed.mean() == pytest.approx(0.3, abs=0.02)
    assert (action[1:] == action[:-1]).all(2)[strayed[1:]].mean() == pytest.approx(0.6, abs=0.05)
    assert set(action[strayed, 1]) == {0, 2}
    np.testing.assert_allclose(decisions[-1].for_game.continuous, np.tanh(action[-1, :, :1]))
    np.testing.assert_array_equal(decisions[-1].for_game.discrete, action[-1, :, 1:])


@pytest.mark.parametrize("how", ["episodes end", "the game is reset"])
def test_a_held_action_belongs_to_one_episode_of_one_game(how):
    crowd = Crowd(0.9)
    crowd.decide()
    crowd.share = 0
    assert not crowd.decide(game=1).choices.action.any()
    assert crowd.decide().choices.action.any()
    if how == "episodes end":
        crowd.ez_greedy.end_episodes((0, "A"), crowd.steps)
    else:
        crowd.ez_greedy.clear(0)
    assert not crowd.decide().choices.action.any()


@pytest.mark.parametrize(("kept", "expected"), [(0.99, False), (0.5, True), (0, True)])
def test_a_game_jumps_if_a_step_changes_much_of_what_can_change(kept, expected):
    rng, spec = np.random.default_rng(0), BehaviorSpec((ObservationSpec((40,)),), ActionSpec(1))
    table = Table.empty(spec, 600)
    before, noise = rng.standard_normal((2, 300, 40))
    table.obs[0][:] = 1000 + np.vstack([before, kept * before + (1 - kept**2) ** 0.5 * noise])
    table.next[:] = np.r_[300:600, [-1] * 300]
    assert jumps.relative_change(table) == pytest.approx(1 - kept, rel=0.1)
    replay = ReplayBuffer.of(spec, table)
    replay.decisions, detector = 300, jumps.JumpDetector()
    assert detector.jumps(replay) == expected
    table.obs[0][300:] = table.obs[0][:300] if expected else noise
    replay.decisions = 600
    assert detector.jumps(replay) == expected
    replay.decisions = 601
    assert detector.jumps(replay) != expected


def test_a_camera_is_shifted_by_up_to_four_pixels_and_a_grid_is_not():
    images = np.zeros((2, 400, 3, 40, 40), np.uint8)
    images[..., 20, 10] = 1, 2, 3
    moved = shifts.shifted(images, np.random.default_rng(0))
    assert (moved.sum((3, 4)) == (1, 2, 3)).all()
    places = {tuple(each[2:]) for each in np.argwhere(moved[:, :, 0]).tolist()}
    assert places == {(20 + y, 10 + x) for y in range(-4, 5) for x in range(-4, 5)}
    sensors = [((3, 84, 84), "Camera"), ((3, 40, 40), "GridSensor"), ((6, 20, 20), ""), ((99,), "")]
    assert [shifts.is_camera(ObservationSpec(*each)) for each in sensors] == [1, 0, 0, 0]


def test_images_on_a_device_are_shifted_as_those_on_the_host_are():
    images = np.random.default_rng(0).integers(256, size=(2, 5, 3, 40, 36), dtype=np.uint8)
    on_host = shifts.shifted(images, np.random.default_rng(1))
    on_device = shifts.shifted(jax.device_put(images), np.random.default_rng(1))
    assert isinstance(on_device, jax.Array)
    np.testing.assert_array_equal(on_device, on_host)
