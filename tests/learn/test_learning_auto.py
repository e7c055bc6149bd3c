"""What `auto` learns, and fails without. Scores are those of the exported model."""

import numpy as np
import onnxruntime
import pytest
import real_scenes
from score_games import Model, record, score

import tiltyard
from tiltyard.game import Agent, Behavior
from tiltyard.game.driven import DrivenGame
from tiltyard.learn.algorithms.auto import algorithm
from tiltyard.learn.buffers.replay import ReplayBuffer
from tiltyard.nets import vision

from support import small_auto
from support.games import Lock, Pointer, Quiz, many
from support.tasks import Echo, play

pytestmark = [pytest.mark.learning, pytest.mark.lengthy]

HYBRID = {"continuous": 1, "branches": 1}
NEVER = {"buffer_init_steps": 10**6}
SMALL_NETWORK = {"hidden_units": 32, "num_layers": 1}


@pytest.fixture
def learned(local):
    def train_and_play(make, max_steps, hyper=None, parameters=None, scored=(), **settings):
        config = small_auto(max_steps, hyper, **settings) | {"environment_parameters": parameters}
        env = local(lambda seed: DrivenGame(make, seed))
        (behavior,) = tiltyard.train(config, env=env, seed=1, force=True).behaviors.values()
        return score(make, Model(behavior.model), 200, scored)

    return train_and_play


@pytest.fixture
def without_novelty(monkeypatch):
    monkeypatch.setattr(algorithm, "RECIPE", algorithm.RECIPE._replace(novelty=0.0))


@pytest.mark.parametrize("game", [{"continuous": 2}, {"branches": 2}, HYBRID], ids=str)
def test_each_kind_of_action_is_learned(learned, game):
    assert learned(many(Quiz, **game), 1000) > 0.9
    assert learned(many(Quiz, **game), 100, NEVER) < 0.4


@pytest.mark.parametrize("agents", [1, 1000])
def test_one_agent_or_a_thousand(learned, agents):
    assert learned(many(Quiz, agents, **HYBRID), 1000 + 20 * agents) > 0.9


def test_filling_idle_time_learns_too(learned):
    never_due = {"fill_idle_time": True, "steps_per_update": 10**6}
    learned(many(Quiz, **HYBRID), 100)  # so that compiling takes none of the game's time
    assert learned(many(Quiz, 1, **HYBRID), 6000, never_due) > 0.9


@pytest.mark.parametrize(
    ("offset", "scale", "strength"), [(0, 1e-5, 1e5), (1e5, 1e3, 1e-5)], ids=["small", "large"]
)
def test_masks_a_late_reward_and_any_scale(local, offset, scale, strength):
    task = {"continuous": 1, "branches": 2, "trap": True, "delay": 1}
    task |= {"offset": offset, "scale": scale}

    def played(normalize):
        signals = {"extrinsic": {"strength": strength}}
        config = small_auto(2000, network={"normalize": normalize}, reward_signals=signals)
        env = local(lambda seed: Echo(seed, **task))
        model = tiltyard.train(config, env=env, seed=1, force=True).behaviors["Task"].model
        onnxruntime.set_seed(0)
        return play(Echo(99, **task), onnxruntime.InferenceSession(model))

    assert played(normalize=True) > 0.97
    assert played(normalize=False) < 0.65


@pytest.mark.parametrize("sense", [{"side": 20}, {"entities": 5}], ids=str)
def test_images_and_entities(learned, sense):
    assert learned(many(Quiz, branches=1, **sense), 800) > 0.9
    blind = many(Quiz, branches=1, blind=True, **sense)
    assert score(blind, Model("results/ppo/Quiz.onnx"), 200) < 0.65


def test_memory_carries_a_cue(learned):
    game, memory = many(Quiz, wait=2, **HYBRID), {"sequence_length": 4, "memory_size": 16}
    assert learned(game, 2500, network={"memory": memory}) > 0.9
    assert learned(game, 2500) < 0.65


LOCK_STEPS, LOCK_PACE = 12_000, {"steps_per_update": 2}


def test_its_own_bonus_for_new_states_opens_the_lock(learned):
    assert learned(many(Lock), LOCK_STEPS, LOCK_PACE) > 0.9


@pytest.mark.usefixtures("without_novelty")
@pytest.mark.parametrize("signal", ["curiosity", "rnd"])
def test_a_reward_for_novelty_opens_the_lock(learned, signal):
    own = {"strength": 0.1, "gamma": 0.9, "network_settings": SMALL_NETWORK}
    signals = {"extrinsic": {}, signal: own | {"learning_rate": 3e-3}}
    assert learned(many(Lock), LOCK_STEPS, LOCK_PACE, reward_signals=signals) > 0.9


@pytest.mark.usefixtures("without_novelty")
def test_demonstrations_in_the_replay_open_the_lock(learned):
    uncloned = {"demo_path": str(record(many(Lock), "demos", 100)), "strength": 0}
    assert learned(many(Lock), 2000, LOCK_PACE, behavioral_cloning=uncloned) > 0.9


@pytest.mark.usefixtures("without_novelty")
def test_with_none_of_these_the_lock_stays_shut(learned):
    assert learned(many(Lock), LOCK_STEPS, LOCK_PACE) < 0.1


class Fickle(Agent):
    """Earns 1 for the choice that the parameter `wanted` names, which it cannot see."""

    def __init__(self):
        super().__init__(Behavior("Fickle", observations=2, branches=[2, 2]))

    def collect_observations(self, sensor):
        sensor.add(0, 1)

    def on_action_received(self, actions):
        self.add_reward(actions.discrete[0] == self.academy.parameters.get("wanted", 0))
        self.end_episode()


def test_a_new_lesson_is_not_outvoted_by_the_steps_of_the_old(learned, monkeypatch):
    criteria = {"behavior": "Fickle", "measure": "progress", "threshold": 0.8}
    lessons = [
        {"name": "a", "value": 0, "completion_criteria": criteria},
        {"name": "b", "value": 1},
    ]
    pace = {"steps_per_update": 8, "learning_rate_schedule": "constant"}
    task = many(Fickle), 20_000, pace, {"wanted": {"curriculum": lessons}}
    assert learned(*task, scored=[("wanted", 1)]) > 0.9
    monkeypatch.setattr(ReplayBuffer, "fade_out", lambda self: None)
    assert learned(*task, scored=[("wanted", 1)]) < 0.5


class Hiker(Agent):
    """A summit lies 24 steps to the right, and the episode lasts 40."""

    def __init__(self):
        super().__init__(Behavior("Hiker", observations=2, branches=[2, 2]), max_step=40)

    def on_episode_begin(self):
        self.place = 0

    def collect_observations(self, sensor):
        sensor.add(self.place, 1)

    def on_action_received(self, actions):
        self.place += np.sign(actions.discrete[0] - 0.5)
        if self.place == 24:
            self.add_reward(1)
            self.end_episode()


@pytest.mark.usefixtures("without_novelty")
def test_held_actions_find_what_dithering_does_not(learned, monkeypatch):
    assert learned(many(Hiker), 8000, {"steps_per_update": 4}) > 0.9
    monkeypatch.setattr(algorithm, "RECIPE", algorithm.RECIPE._replace(ez_greedy=0.0))
    assert learned(many(Hiker), 8000, {"steps_per_update": 4}) < 0.1


def test_a_camera_is_learned_where_the_next_image_cannot_be_predicted(monkeypatch):
    """With long returns, a choice that only exploration tries looks worse.

    The wide gaps of a camera's recipe also help here, so short returns are tested without those.
    """

    def learned(**hyperparameters):
        def game(academy):
            return [academy.add(real_scenes.Watcher()) for _ in range(9)]

        settings = {"trainer_type": "auto", "max_steps": 4000, "hyperparameters": hyperparameters}
        result = tiltyard.train({"default_settings": settings}, env=game, seed=1, force=True)
        return score(game, Model(result.model), 18)

    assert learned() > 47
    narrow_gaps = algorithm.CAMERA._replace(action_gap=0.8, prediction=4.0)
    monkeypatch.setattr(algorithm, "CAMERA", narrow_gaps)
    assert learned() > 47
    assert learned(n_steps=3) < 42


def test_keypoints_learn_where_one_thing_lies_from_another(learned, monkeypatch):
    game = many(Pointer, side=48)
    assert learned(game, 2000) > 0.8
    monkeypatch.setattr(vision, "Keypoints", lambda *_: None)
    assert learned(game, 2000) < 0.5
