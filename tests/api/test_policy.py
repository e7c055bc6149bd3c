"""`tiltyard.load`."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import tiltyard
from tiltyard import TiltyardError
from tiltyard.adapters import GymnasiumEnv, GymnasiumVectorEnv
from tiltyard.cli.main import main

from support import SHARED, STORED, needs_shared, small
from support.gym_games import Dial, Nested


def trained(env, steps=40, **settings):
    return tiltyard.train(small(steps, **settings), env=env, seed=1, force=True)


def test_actions_are_within_the_bounds_and_score_what_evaluate_says():
    result = trained(Dial, 3000)
    policy = tiltyard.load(result.model, deterministic=True)
    cues = np.linspace(-1, 1, 50)[:, None]
    actions = policy(cues)
    assert actions.shape == (50, 1)
    assert policy([1.0]) == pytest.approx(actions[-1])
    error = np.abs(15 + 3 * cues - actions).mean()
    assert error < 0.6  # an action that is not scaled is about 15 away, and the middle 1.5
    score = tiltyard.evaluate(policy, Dial, episodes=500, deterministic=True, seed=1)
    assert score["mean_return"] == pytest.approx(-error, abs=0.06)


def test_a_checkpoint_keeps_the_bounds():
    behavior = trained(Dial).behaviors["Dial"]
    assert main(["export", str(behavior.checkpoint), "--output", "again.onnx"]) == 0
    assert 10 <= tiltyard.load("again.onnx")([0.0]).item() <= 20


def test_nested_spaces_and_their_masks():
    policy = tiltyard.load(trained(Nested).folder)
    action = policy(Nested().reset()[0])
    assert Nested.action_space.contains(action)
    assert action["move"] == 7
    envs = gymnasium.vector.SyncVectorEnv([Nested] * 3)
    obs, _ = envs.reset()
    assert envs.action_space.contains(policy(obs))
    del obs["action_mask"]
    assert policy(obs, np.eye(4)[[3, 0, 1]])["move"].tolist() == [8, 5, 6]
    one = Nested().reset()[0]
    for wrong, message in [
        (one | {"room": 4}, r"'room' is 4.*Discrete\(3, start=1\)"),
        (one | {"eye": np.zeros((24, 20, 3))}, r"\(24, 20, 3\). Expected .* \(20, 24, 3\)"),
        ({"eye": one["eye"]}, "needs the part 'room'"),
        (one | {"action_mask": np.zeros(4)}, "allows no choice"),
        (one | {"action_mask": np.ones(3)}, "3 entries, for 4 choices"),
    ]:
        with pytest.raises(TiltyardError, match=message):
            policy(wrong)


@pytest.mark.parametrize("game", ["grid", "sorter", "food"])
def test_a_policy_plays_through_the_adapters(game):
    policy = tiltyard.load(trained(game).model)
    with GymnasiumEnv(game) as env:
        obs, info = env.reset(seed=1)
        assert env.action_space.contains(policy(obs, info.get("action_mask")))
    envs = GymnasiumVectorEnv(game)
    obs, info = envs.reset(seed=1)
    for _ in range(10):
        actions = policy(obs, info["action_mask"])
        assert envs.action_space.contains(actions)
        if game != "food":
            assert info["action_mask"][np.arange(envs.num_envs), actions].all()
        obs, *_, info = envs.step(actions)
    envs.close()


def test_an_image_gives_the_same_action_in_either_layout():
    policy = tiltyard.load(trained("grid").model, deterministic=True)
    rng = np.random.default_rng(0)
    images, goals = rng.integers(256, size=(30, 40, 40, 3), dtype=np.uint8), rng.random((30, 2))
    as_in_adapters = policy({"obs_0": images, "obs_1": goals})
    assert len(set(as_in_adapters)) > 1
    assert policy([images.transpose(0, 3, 1, 2) / 255, goals]).tolist() == as_in_adapters.tolist()


def test_each_row_remembers_until_it_is_reset():
    memory = {"memory": {"memory_size": 8, "sequence_length": 4}}
    policy = tiltyard.load(trained(Dial, network=memory).model, deterministic=True)
    obs = np.ones((3, 1))
    first, second = policy(obs), policy(obs)
    assert (first != second).all()
    policy.reset(np.array([False, True, False]))
    assert (policy(obs) == first).ravel().tolist() == [False, True, False]
    policy.reset([2])
    assert (policy(obs) == first).ravel().tolist() == [False, False, True]
    policy.reset()
    assert (policy(obs) == first).all()


def test_it_loads_no_jax_and_a_seed_repeats_its_draws():
    script = (
        "import sys, tiltyard\n"
        "a, b, c = (tiltyard.load(sys.argv[1], seed=s)([0.0]).item() for s in (1, 1, 2))\n"
        "tiltyard.evaluate(sys.argv[1], 'support.gym_games:Dial', episodes=2)\n"
        "print(a == b != c, 'jax' in sys.modules)"
    )
    command = [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}\n{script}"]
    assert subprocess.check_output([*command, trained(Dial).model]).split() == [b"True", b"False"]


@pytest.mark.parametrize("env", [Dial, "ball"])
def test_a_wrong_observation_is_refused(env):
    policy, size = tiltyard.load(trained(env).model), 1 if env is Dial else 8
    for wrong, message in [
        (np.zeros(size + 1), rf"has the shape \({size + 1},\). Expected .*\({size},\)"),
        (np.zeros((4, size + 1)), rf"has the shape \(4, {size + 1}\). Expected .*\({size},\)"),
        (np.zeros((0, size)), "no observations"),
        (np.full(size, np.nan), "NaN"),
        ("left", "'left'"),
        ((np.zeros(size), {}), "policy"),
    ]:
        with pytest.raises(TiltyardError, match=message):
            policy(wrong)


def test_what_is_not_a_model_is_refused():
    run = STORED / "format-2-ppo"
    assert tiltyard.load(run).path == tiltyard.load(run, behavior="Line").path == run / "Line.onnx"
    for path, keywords, message in [
        ("missing.onnx", {}, "Cannot read missing.onnx"),
        (run, {"behavior": "Other"}, "has the models 'Line'"),
        (run / "configuration.yaml", {}, "not an ONNX model"),
        (run / "Line/Line-best.safetensors", {}, "tiltyard export"),
    ]:
        with pytest.raises(TiltyardError, match=message):
            tiltyard.load(path, **keywords)


@needs_shared
def test_the_models_of_ml_agents_act():
    from tiltyard.game.models import model_facts

    paths = sorted((SHARED / "corpus/models").glob("*.onnx"))
    assert paths
    for path in paths:
        facts = model_facts.read(path)
        policy = tiltyard.load(path, branches=facts.actions.branches)
        actions = policy([np.zeros((2, *sensor.shape)) for sensor in facts.sensors])
        assert all(len(part) == 2 for part in (actions if type(actions) is tuple else [actions]))
