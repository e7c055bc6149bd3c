"""Each feature learns a task that is failed without it. Scores are those of the exported model."""

import onnxruntime
import pytest

import tiltyard
from tiltyard.games import ball

from support import small
from support.tasks import Echo, play

pytestmark = pytest.mark.learning


def session(result):
    onnxruntime.set_seed(0)
    (behavior,) = result.behaviors.values()
    return onnxruntime.InferenceSession(behavior.model)


@pytest.fixture
def score(local):
    def train_and_play(task, max_steps=8000, **settings):
        env = local(lambda seed: Echo(seed, **task))
        result = tiltyard.train(small(max_steps, **settings), env=env, seed=1, force=True)
        return play(Echo(99, **task), session(result))

    return train_and_play


@pytest.mark.parametrize(
    "task",
    [{"continuous": 2}, {"branches": 2}, {"continuous": 1, "branches": 2, "trap": True}],
    ids=["continuous", "discrete", "hybrid and masked"],
)
def test_each_kind_of_action_is_learned(score, task):
    assert score(task) > 0.9
    assert score(task, hyperparameters={"learning_rate": 0}) < 0.4


def test_normalisation_reveals_a_small_signal_on_a_large_offset(score):
    task = {"branches": 1, "offset": 1000.0, "scale": 20.0}
    assert score(task, network={"normalize": True}) > 0.9
    assert score(task, network={"normalize": False}) < 0.65


def test_a_late_reward_is_credited_through_discounting(score):
    task = {"branches": 1, "delay": 3}
    assert score(task, 16000) > 0.9
    assert score(task, 16000, reward_signals={"extrinsic": {"gamma": 0}}) < 0.75


def test_the_strength_of_the_reward_is_applied(score):
    assert score({"branches": 1}, reward_signals={"extrinsic": {"strength": -1}}) < 0.1


def test_a_high_beta_keeps_the_policy_random(score):
    assert score({"branches": 1}, hyperparameters={"beta": 10, "beta_schedule": "constant"}) < 0.65


@pytest.mark.parametrize(
    "settings", [{"threaded": True}, {"hyperparameters": {"shared_critic": True}}]
)
@pytest.mark.lengthy
def test_the_variants_learn_too(score, settings):
    assert score({"continuous": 1, "branches": 1}, 12000, **settings) > 0.9


@pytest.mark.lengthy
def test_ball_is_solved_by_its_own_configuration_and_not_by_chance(drive):
    balls = drive(ball.make, seed=7, num_areas=24).game
    trained = tiltyard.train(env="ball", trainer="ppo", seed=1)
    assert trained.behaviors["Ball"].mean_reward > 95
    assert play(balls, session(trained), episodes=1) > 95
    untrained = tiltyard.train(small(100), env="ball", run_id="untrained", seed=1)
    assert play(balls, session(untrained)) < 5
