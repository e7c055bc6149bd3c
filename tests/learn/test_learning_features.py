"""Each network, algorithm and signal learns a game that is failed without it.

Scores are those of the exported model, played by onnxruntime.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from score_games import Model, record, score

import tiltyard
from tiltyard.game.driven import DrivenGame
from tiltyard.nets.vision import SMALLEST_SIDE

from support import scalars, small
from support.games import Lock, Projection, Quiz, duels, many, raids

pytestmark = [pytest.mark.learning, pytest.mark.lengthy]

SAC = {"trainer_type": "sac"}
SAC_HYPER = {"buffer_size": 2000, "steps_per_update": 4, "init_entcoef": 0.05, "tau": 0.05}
MEMORY = {"memory": {"sequence_length": 4, "memory_size": 16}}
UNPAID = {"extrinsic": {"strength": 0}}
SMALL_NETWORK = {"hidden_units": 32, "num_layers": 1}


@pytest.fixture
def train(local):
    def run(make, max_steps, parameters=None, seed=1, **settings):
        env = local(lambda seed: DrivenGame(make, seed))
        config = small(max_steps, **settings) | {"environment_parameters": parameters}
        return tiltyard.train(config, env=env, seed=seed, force=True).behaviors

    return run


@pytest.fixture
def learned(train):
    def train_and_play(make, max_steps, **settings):
        (behavior,) = train(make, max_steps, **settings).values()
        return score(make, Model(behavior.model), episodes=200)

    return train_and_play


def without_its_senses(**game):
    return score(many(Quiz, blind=True, **game), Model("results/ppo/Quiz.onnx"), episodes=200)


@pytest.mark.parametrize(
    "game",
    [{"continuous": 2}, {"branches": 2}, {"continuous": 1, "branches": 1}],
    ids=["continuous", "discrete", "hybrid"],
)
def test_sac_learns_each_kind_of_action(learned, game):
    assert learned(many(Quiz, **game), 3000, hyperparameters=SAC_HYPER, **SAC) > 0.9
    never = SAC_HYPER | {"buffer_init_steps": 500}
    assert learned(many(Quiz, **game), 500, hyperparameters=never, **SAC) < 0.4


@pytest.mark.parametrize("encoder", SMALLEST_SIDE)
def test_each_encoder_learns_from_the_smallest_image_that_it_takes(learned, encoder):
    game = {"branches": 1, "side": max(SMALLEST_SIDE[encoder], 2)}
    assert learned(many(Quiz, **game), 1500, network={"vis_encode_type": encoder}) > 0.9
    assert without_its_senses(**game) < 0.65


def test_attention_finds_the_marked_entity(learned):
    game = {"branches": 1, "entities": 5}
    assert learned(many(Quiz, **game), 4000, hyperparameters={"learning_rate": 1e-3}) > 0.9
    assert without_its_senses(**game) < 0.65


def test_a_hypernetwork_lets_a_narrow_layer_follow_the_goal(learned):
    def with_goals(kind):
        network = {"hidden_units": 5, "goal_conditioning_type": kind}
        hyper = {"learning_rate": 0.01}
        return learned(many(Projection), 4000, network=network, hyperparameters=hyper)

    assert with_goals("hyper") > 0.95
    assert with_goals("none") < 0.85


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, 6000),
        (SAC | {"hyperparameters": SAC_HYPER}, 6000),
        ({"hyperparameters": {"shared_critic": True}, "threaded": True}, 8000),
    ],
    ids=["ppo", "sac", "shared critic"],
)
def test_memory_carries_a_cue(learned, settings, steps):
    game = many(Quiz, continuous=1, branches=1, wait=2)
    assert learned(game, steps, network=MEMORY, **settings) > 0.9


def test_without_memory_the_cue_is_lost(learned):
    assert learned(many(Quiz, continuous=1, branches=1, wait=2), 6000) < 0.65


def test_poca_credits_the_dead_with_what_the_living_earn(train):
    (poca,) = train(raids, 6000, trainer_type="poca").values()
    tags = scalars("results/ppo/Raid")
    assert poca.mean_group_reward == pytest.approx(2 / 3, abs=0.05)  # the scout gets none
    assert {"Losses/Baseline Loss", "Policy/Extrinsic Baseline Estimate"} < tags.keys()
    assert score(raids, Model(poca.model)) > 0.55
    (ppo,) = train(raids, 6000).values()
    assert score(raids, Model(ppo.model)) < 0.1


LOCK = {"network": SMALL_NETWORK, "hyperparameters": {"beta": 0.02}}


@pytest.mark.parametrize(("signal", "strength"), [("curiosity", 0.1), ("rnd", 0.1)])
def test_a_reward_for_novelty_opens_the_lock(learned, signal, strength):
    own = {"strength": strength, "gamma": 0.9, "network_settings": SMALL_NETWORK}
    signals = {"extrinsic": {"gamma": 0.9}, signal: own | {"learning_rate": 3e-3}}
    assert learned(many(Lock), 25_000, reward_signals=signals, **LOCK) > 0.9
    assert scalars("results/ppo/Lock")[f"Policy/{signal.capitalize()} Reward"][0][1] > 0


def test_a_curriculum_opens_the_lock(learned):
    criteria = {"behavior": "Lock", "threshold": 0.7, "min_lesson_length": 50}
    lessons = [{"name": n, "value": n, "completion_criteria": criteria} for n in (6, 4, 2, 0)]
    task = LOCK | {"parameters": {"open": {"curriculum": lessons}}}
    # How long the second lesson takes varies greatly with the seed.
    assert np.median([learned(many(Lock), 25_000, seed=seed, **task) for seed in (1, 2, 3)]) > 0.9


def test_with_none_of_these_the_lock_stays_shut(learned):
    assert learned(many(Lock), 25_000, reward_signals={"extrinsic": {"gamma": 0.9}}, **LOCK) < 0.1


def gail(game, **options):
    demo = {"demo_path": str(record(game, "demos", 400)), "learning_rate": 3e-3, "gamma": 0.5}
    return {"gail": demo | {"network_settings": SMALL_NETWORK} | options}


def test_gail_opens_the_lock_from_observations_alone(learned):
    signals = gail(many(Lock), gamma=0.8, strength=0.05) | {"extrinsic": {"gamma": 0.9}}
    assert learned(many(Lock), 20_000, reward_signals=signals, **LOCK) > 0.9


@pytest.mark.parametrize(
    ("vail", "settings"),
    [(False, {}), (True, {}), (False, SAC | {"hyperparameters": SAC_HYPER})],
    ids=["ppo", "vail", "sac"],
)
def test_gail_with_actions_learns_what_observations_do_not_show(learned, vail, settings):
    game = many(Quiz, continuous=1, branches=1)
    signals = gail(game, use_actions=True, use_vail=vail)
    assert learned(game, 12_000 if vail else 8000, reward_signals=signals, **settings) > 0.9
    assert ("Losses/GAIL KL Loss" in scalars("results/ppo/Quiz")) == vail


def test_gail_without_actions_does_not(learned):
    game = many(Quiz, continuous=1, branches=1)
    assert learned(game, 8000, reward_signals=gail(game)) < 0.65


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ({"side": 20}, {}),
        ({"wait": 2}, {"network": MEMORY}),
        ({}, SAC | {"hyperparameters": SAC_HYPER | {"steps_per_update": 32}}),
    ],
    ids=["images", "memory", "sac"],
)
def test_cloning_needs_no_reward(learned, game, settings):
    make = many(Quiz, continuous=1, branches=1, **game)
    cloning = {"demo_path": str(record(make, "demos", 400))}
    assert learned(make, 3000, reward_signals=UNPAID, behavioral_cloning=cloning, **settings) > 0.9


def test_a_clone_acts_at_the_demonstrated_size_and_only_if_it_is_cloned(learned):
    make = many(Quiz, continuous=1)
    cloning = {"demo_path": str(record(make, "demos", 400))}
    assert learned(make, 6000, reward_signals=UNPAID, behavioral_cloning=cloning) > 0.9
    session, cues = onnxruntime.InferenceSession("results/ppo/Quiz.onnx"), [[1, 1], [-1, 1]]
    (actions,) = session.run(["deterministic_continuous_actions"], {"obs_0": np.float32(cues)})
    assert actions.ravel() == pytest.approx([0.6, -0.6], abs=0.1)
    misread = cloning | {"demo_order": "aligned"}
    assert learned(make, 3000, reward_signals=UNPAID, behavioral_cloning=misread) < 0.65


def accuracy(behavior, tie_break):
    """The share of a duelist's actions that are right."""
    cues = np.float32([[1], [-1]] * 100)
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(behavior.model)
    feed = {i.name: np.zeros((200, *i.shape[1:]), np.float32) for i in session.get_inputs()}
    feed["obs_0"][:, [int(tie_break)]] = cues
    return ((session.run(["continuous_actions"], feed)[0] * cues > 0) != tie_break).mean()


SELF_PLAY = {"save_steps": 500, "swap_steps": 250, "team_change": 2000, "window": 3}


def test_self_play_teaches_what_only_a_strong_opponent_asks_for(train):
    (rising,) = train(duels(), 14_000, self_play=SELF_PLAY).values()
    assert accuracy(rising, tie_break=True) > 0.9
    assert rising.elo > 1250
    assert scalars("results/ppo/Duel")["Self-play/ELO"][-1][1] == pytest.approx(rising.elo, abs=10)
    status = json.loads(Path("results/ppo/run_logs/training_status.json").read_text())
    assert status["Duel"]["elo"] == rising.elo
    stuck = SELF_PLAY | {"save_steps": 10**6, "play_against_latest_model_ratio": 0}
    (against_a_beginner,) = train(duels(), 14_000, self_play=stuck).values()
    assert accuracy(against_a_beginner, tie_break=True) < 0.75


def test_different_behaviors_take_turns_with_poca_curiosity_and_memory(train):
    curiosity = {"strength": 0.001, "network_settings": SMALL_NETWORK}
    settings = {"trainer_type": "poca", "network": MEMORY, "self_play": SELF_PLAY}
    signals = {"extrinsic": {}, "curiosity": curiosity}
    both = train(duels(("Red", "Blue")), 4000, reward_signals=signals, **settings)
    assert [accuracy(behavior, tie_break=False) > 0.9 for behavior in both.values()] == [True] * 2
