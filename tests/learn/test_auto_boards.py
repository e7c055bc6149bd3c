"""Self-play by `auto` in games of pieces or cards."""

import numpy as np
import pytest

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.game import Agent, Behavior
from tiltyard.learn import optimization
from tiltyard.learn.algorithms.auto import boards, defaults
from tiltyard.learn.algorithms.auto.prediction import outcome_error
from tiltyard.learn.buffers.table import Table
from tiltyard.nets.layers import Linear

from support import small_auto

CELLS = np.arange(25).reshape(5, 5)
LINES = [
    [CELLS[row + i * down, column + i * across] for i in range(4)]
    for row, column in np.ndindex(5, 5)
    for down, across in [(0, 1), (1, 0), (1, 1), (1, -1)]
    if row + 3 * down < 5 and 0 <= column + 3 * across < 5
]


class Referee(Agent):
    """It wins by saying whether the board has four stones in a row."""

    def __init__(self, team, noise):
        self.noise = noise
        super().__init__(Behavior("Referee", observations=CELLS.size, branches=[2], team=team))

    def collect_observations(self, sensor):
        self.stones = self.academy.rng.random(CELLS.size) < 0.45
        sensor.add(self.stones + self.academy.rng.normal(0, self.noise, CELLS.size))

    def on_action_received(self, actions):
        self.add_reward(1 if self.stones[LINES].all(1).any() == actions.discrete[0] else -1)
        self.end_episode()


def referees(noise=0.0):
    return lambda academy: [academy.add(Referee(team % 2, noise)) for team in range(8)]


def squares(result):
    tensors = checkpoint.read(result.behaviors["Referee"].checkpoint).tensors
    parts = "networks.actor.body", "networks.critic.twins.0", "target.twins.0"
    return {float(tensors[f"{part}.stack.square"]) for part in parts}


@pytest.mark.parametrize(
    ("cells", "distances", "expected"),
    [(20, 0, True), (20, 1, True), (20, 5, False), (0, 0, False)],
)
def test_a_board_has_hardly_any_value_with_many_levels(cells, distances, expected):
    sensors = tuple(ObservationSpec((size,)) for size in (cells, distances, 100))
    table, rng = (
        Table.empty(BehaviorSpec(sensors, ActionSpec(0, (2,))), 300),
        np.random.default_rng(0),
    )
    table.obs[0][:] = rng.integers(-1, 2, table.obs[0].shape)
    table.obs[1][:] = rng.random(table.obs[1].shape)
    assert boards.is_board(table) == expected


def test_the_horizon_follows_the_episodes_unless_they_are_very_short():
    recipes = [boards.recipe_for(np.arange(length)) for length in (1, 11, 99)]
    horizons = [1 / (1 - each.most_gamma) for each in recipes]
    assert horizons == pytest.approx([45.7, 8.4, 70], rel=0.01)


def test_the_outcome_is_that_of_the_choice_that_was_taken():
    gains, losses = [9, -9], [-9, -9]
    layer = Linear(np.zeros((1, 4), np.float32), np.float32(gains + losses))
    chosen, reward = np.eye(2, dtype=np.float32)[[0, 1, 0, 1]], np.float32([0.1, 0, 0, -5])
    error = outcome_error(layer, np.zeros((4, 1), np.float32), chosen, reward)
    np.testing.assert_allclose(error, [0, 0, 9, 9], atol=1e-3)


def test_a_long_duel_with_continuous_actions_has_fewer_updates():
    spec = BehaviorSpec((ObservationSpec((3,)),), ActionSpec(2))
    paces = [defaults.steps_per_update(spec, 4, steps, True) for steps in (0, 100_000, 10**7)]
    assert paces == [1, 2, 6]
    assert defaults.steps_per_update(spec, 4, 10**7) == 1


@pytest.mark.lengthy
def test_only_self_play_on_a_board_gets_squares():
    config = small_auto(300, self_play={})
    assert squares(tiltyard.train(config, env=referees(), run_id="board")) == {1}
    assert squares(tiltyard.train(config, env=referees(0.1), run_id="noisy")) == {0}
    assert squares(tiltyard.train(small_auto(300), env=referees(), run_id="alone")) == {0}


@pytest.mark.lengthy
def test_squares_are_kept_without_self_play_and_never_predict_themselves(monkeypatch):
    tiltyard.train(small_auto(300, self_play={}), env=referees(), run_id="board")
    run, weights = optimization.run_minibatches, set()

    def noting(*arguments, constants, **more):
        weights.add(constants.recipe.prediction)
        return run(*arguments, constants=constants, **more)

    monkeypatch.setattr(optimization, "run_minibatches", noting)
    assert squares(tiltyard.train(small_auto(400), env=referees(), initialize_from="board")) == {1}
    assert weights == {0}


@pytest.mark.lengthy
@pytest.mark.learning
def test_it_sees_stones_in_a_row_sooner_than_in_any_other_game(monkeypatch):
    def earned():
        config = {"default_settings": {"trainer_type": "auto", "max_steps": 9000, "self_play": {}}}
        scores = []
        for seed in 1, 2, 3:
            model = tiltyard.train(config, env=referees(), seed=seed, force=True).model
            result = tiltyard.evaluate(model, referees(), deterministic=True, episodes=2000, seed=9)
            scores.append(result["mean_return"])
        return np.mean(scores)

    as_a_board = earned()
    monkeypatch.setattr(boards, "is_board", lambda table: False)
    assert as_a_board > 0.825 > earned()
