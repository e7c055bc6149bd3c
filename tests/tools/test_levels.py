"""`tiltyard levels`, and the baselines that a model is measured against."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import tiltyard
from tiltyard import TiltyardError
from tiltyard.cli.main import main
from tiltyard.game import Agent, Behavior
from tiltyard.tools.levels import SkillSearch

from support import small


@pytest.mark.parametrize("steepness", [0.2, 1, 8])
def test_the_search_finds_a_share_through_noise(steepness):
    rng = np.random.default_rng(0)
    search = SkillSearch(lambda skill: skill**steepness + rng.normal(0, 0.02))
    found = [search.skill_for(share) ** steepness for share in (0.3, 0.6, 0.9)]
    assert found == pytest.approx([0.3, 0.6, 0.9], abs=0.07)


@pytest.mark.learning
def test_levels_score_at_their_shares_with_the_same_inputs_and_outputs(capsys):
    Path("quiz.py").write_text(
        "from support.games import Quiz, many\nmake = many(Quiz, continuous=1, branches=2)\n"
    )
    game = "quiz.py:make"
    best = tiltyard.train(small(12_000), env=game, seed=1).behaviors["Quiz"].best_model
    command = ["levels", "results/ppo", "--env", game, "--seed", "1", "--episodes", "400"]
    assert main(command) == 0

    def score(model, **flags):
        return tiltyard.evaluate(model, game, episodes=2000, seed=2, **flags)["mean_return"]

    low, high = score("random"), score(best)
    assert low == pytest.approx(1 / 8, abs=0.03)
    original = onnx.load(best).graph
    for name, share in [("easy", 0.3), ("medium", 0.6), ("hard", 0.9)]:
        model = f"Quiz-{name}.onnx"
        for deterministic in (False, True):
            reached = (score(model, deterministic=deterministic) - low) / (high - low)
            assert reached == pytest.approx(share, abs=0.1)
        onnx.checker.check_model(model, full_check=True)
        graph = onnx.load(model).graph
        assert (graph.input, graph.output) == (original.input, original.output)
        assert {node.op_type for node in graph.node} <= {node.op_type for node in original.node}
    assert main(command) == 1
    assert "Quiz-easy.onnx already exists" in capsys.readouterr().err


def test_a_model_that_is_no_better_than_chance_has_no_levels(capsys):
    tiltyard.train(small(20, {"learning_rate": 0}), env="echo", seed=1)
    assert main(["levels", "results/ppo", "--env", "line-discrete", "--seed", "1"]) == 1
    assert "does not fit" in capsys.readouterr().err
    tiltyard.train(small(20, {"learning_rate": 0}), env="maze", seed=1, run_id="maze")
    assert main(["levels", "results/maze", "--env", "maze", "--seed", "1", "--episodes", "5"]) == 1
    assert "not clearly more than" in capsys.readouterr().err
    assert not list(Path().glob("*.onnx"))


def test_the_heuristic_and_random_actions_play_like_models():
    alone = tiltyard.evaluate("heuristic", "line", against="random", seed=1)
    assert alone["mean_return"] == pytest.approx(0.95)
    assert alone["against"]["mean_return"] < 0.3
    match = tiltyard.evaluate("random", "soccer", against="heuristic", episodes=12, seed=1)
    assert (match["wins"], match["losses"]) == (0, 12)


class Masked(Agent):
    def collect_observations(self, sensor):
        sensor.add(0)

    def mask_actions(self, mask):
        mask.forbid(0, 0)

    def on_action_received(self, actions):
        self.add_reward(actions.discrete[0])
        self.end_episode()


def test_random_actions_respect_masks_and_a_missing_heuristic_is_named():
    def game(academy):
        return academy.add(Masked(Behavior("Masked", observations=1, branches=[3])))

    assert set(tiltyard.evaluate("random", game)["returns"]) == {1, 2}
    with pytest.raises(TiltyardError, match="'Masked' has no `heuristic`"):
        tiltyard.evaluate("heuristic", game)
    with pytest.raises(TiltyardError, match="Heuristic Only"):
        tiltyard.evaluate("heuristic", "gym:CartPole-v1")
