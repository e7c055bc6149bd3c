"""Choosing `auto`, what it hands to other trainers, and what it keeps between runs."""

import shutil
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import yaml

import tiltyard
from tiltyard import TiltyardError
from tiltyard.cli.main import main, mlagents_learn
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.load import dump, load
from tiltyard.game.driven import DrivenGame
from tiltyard.games import CONFIGS
from tiltyard.learn.idle_learner import MOST_UPDATES
from tiltyard.nets.models import Actor
from tiltyard.training.fallback import choose_trainer
from tiltyard.training.launch import launch_options

from support import SHARED, needs_shared, scalars, small, small_auto, snapshot
from support.games import raids
from support.tasks import Echo

TUNED = {
    "behaviors": {
        "Walker": {
            "max_steps": 1234,
            "time_horizon": 1000,
            "hyperparameters": {"batch_size": 2048, "buffer_size": 20480, "beta": 0.01},
            "network_settings": {"hidden_units": 512, "memory": {"memory_size": 32}},
            "reward_signals": {"extrinsic": {"gamma": 0.9}, "rnd": {"strength": 0.01}},
        }
    }
}


def trainer_of(run="ppo"):
    (path, *_) = Path("results", run).glob("*/*.safetensors")
    with safetensors.safe_open(path, "np") as file:
        (header,) = map(yaml.safe_load, file.metadata().values())
    return header["settings"]["trainer_type"]


def tensors(result):
    return safetensors.numpy.load_file(result.checkpoint)


@pytest.fixture
def env(local):
    return local(lambda seed: Echo(seed, continuous=1, branches=1, delay=1))


@pytest.fixture
def train(env):
    def run(config=None, **flags):
        return tiltyard.train(config or small_auto(), env=env, **{"seed": 1} | flags).behaviors[
            "Task"
        ]

    return run


def test_switching_keeps_what_describes_the_task_and_drops_the_tuning():
    switched = load(TUNED, {"trainer": "auto"}).behaviors["Walker"]
    plain = load({"default_settings": {"trainer_type": "auto"}}, {}).default_settings
    assert switched.hyperparameters == plain.hyperparameters
    assert switched.network_settings.hidden_units == plain.network_settings.hidden_units
    assert switched.network_settings.normalize
    assert switched.network_settings.memory_size == 32
    assert (switched.max_steps, switched.reward_signals.extrinsic.gamma) == (1234, 0.9)
    assert switched.reward_signals.rnd.strength == 0.01
    assert load(TUNED, {"trainer": "ppo"}).behaviors == load(TUNED, {}).behaviors
    assert load(TUNED, {"max_steps": "5e3"}).behaviors["Walker"].max_steps == 5000


@needs_shared
def test_every_real_configuration_switches_and_is_written_so_that_it_loads():
    switched = 0
    for path in sorted((SHARED / "corpus").glob("configs/**/*.yaml")):
        try:
            before = load(path, {})
        except TiltyardError:
            continue
        after = load(path, {"trainer": "auto"})
        assert after.behaviors.keys() == before.behaviors.keys()
        assert {each.trainer_type for each in after.behaviors.values()} <= {"auto"}
        assert load(yaml.safe_load(dump(after)), {}).behaviors == after.behaviors
        switched += 1
    assert switched > 10


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        (TUNED, {"trainer": "atuo"}, "Unknown trainer 'atuo'"),
        (TUNED, {"max_steps": "lots"}, "lots"),
        (small(trainer_type="auto", hyperparameters={"beta": 0.1}), {}, "another trainer's"),
    ],
)
def test_mistakes_are_named(config, flags, message):
    with pytest.raises(TiltyardError, match=message):
        load(config, flags)


@pytest.mark.lengthy
def test_it_is_the_default_except_for_mlagents_learn(env):
    assert main(["train", "--env", env, "--max-steps", "20", "--run-id", "ours"]) == 0
    assert mlagents_learn(["--env", env, "--max-steps", "20", "--run-id", "theirs"]) == 0
    assert (trainer_of("ours"), trainer_of("theirs")) == ("auto", "ppo")


def test_a_built_in_game_gets_auto_and_keeps_its_tuning_for_its_own_trainer():
    def settings(game, **flags):
        (only,) = launch_options(None, {"env": game} | flags, "auto").behaviors.values()
        return only

    for game in CONFIGS.keys() - {"soccer"}:
        options = launch_options(None, {"env": game}, "auto")
        assert all(each.ends_by_itself for each in options.configured), game
    assert settings("hallway").network_settings.memory
    assert settings("ball", trainer="ppo") == load(CONFIGS["ball"], {}).behaviors["Ball"]
    assert settings("soccer").trainer_type == "sac"


@pytest.mark.lengthy
def test_groups_that_began_with_poca_go_on_with_it(local):
    env = local(lambda seed: DrivenGame(raids, seed))
    tiltyard.train(small(50, trainer_type="poca"), env=env)
    (resumed,) = tiltyard.train(small_auto(200), env=env, resume=True).behaviors.values()
    assert resumed.steps > 200
    assert trainer_of() == "poca"


def test_another_trainer_does_not_get_the_pace_of_autos_self_play():
    given = {"trainer_type": "auto", "self_play": {"window": 7}}
    auto = load({"default_settings": given}, {})
    saved = yaml.safe_load(dump(auto))
    listed = {"default_settings": given, "behaviors": {"A": {"trainer_type": "ppo"}}}
    assert auto.settings_for("A").self_play.team_change == 1000
    of_ppo = Mock(
        settings=BehaviorSettings.model_validate(
            {"self_play": {"save_steps": 5000, "team_change": 100_000}}
        )
    )
    resumed = choose_trainer("A", auto.settings_for("A"), of_ppo)
    assert resumed.self_play.save_steps == 5000  # its own, though auto has the same default
    for settings in [
        resumed,
        load(saved, {"trainer": "ppo"}).settings_for("A"),
        load(listed, {}).settings_for("A"),
    ]:
        assert (settings.self_play.team_change, settings.self_play.window) == (100_000, 7)
        assert settings.max_steps == 500_000


@pytest.mark.lengthy
def test_a_run_stays_with_the_trainer_that_began_it(train, capsys):
    first = train(small(100))
    second = train(small_auto(200), resume=True)
    assert "goes on with ppo" in capsys.readouterr().out
    assert tensors(second).keys() == tensors(first).keys()
    train(small_auto(100), force=True)
    before = snapshot("results")
    with pytest.raises(TiltyardError, match="Add --trainer auto"):
        train(small(200, trainer_type="ppo"), resume=True)
    assert snapshot("results") == before


def test_a_seed_gives_one_model_whatever_the_clock_does(train, monkeypatch):
    first = train()
    step = Echo.step
    monkeypatch.setattr(Echo, "step", lambda *given: time.sleep(0.01) or step(*given))
    again = tiltyard.train("results/ppo/configuration.yaml", run_id="slow").behaviors["Task"]
    assert again.model.read_bytes() == first.model.read_bytes()
    assert train(run_id="other", seed=2).model.read_bytes() != first.model.read_bytes()
    tags = scalars("results/ppo/Task")
    assert {"Losses/Value Loss", "Policy/Continuous Entropy Coeff"} < tags.keys()


def test_a_resumed_run_has_everything_back_and_learns_at_once(train):
    first = train()
    saved, replay = tensors(first), Path("results/ppo/Task/last_replay_buffer.npz")
    rows = dict(np.load(replay))
    shutil.copytree("results/ppo", "results/copy")
    np.testing.assert_equal(tensors(train(run_id="copy", resume=True)), saved)
    more = tensors(train(small_auto(first.steps + 100), resume=True))
    assert more["adam.count"] >= saved["adam.count"] + 64
    np.testing.assert_array_equal(np.load(replay)["obs_0"][: len(rows["obs_0"])], rows["obs_0"])
    played = train(resume=True, inference=True, max_steps=200)
    assert played.mean_reward is not None


def test_the_model_has_a_tenth_of_the_noise_however_it_is_exported(train, monkeypatch):
    def noise(path):
        onnxruntime.set_seed(0)
        feed = {"obs_0": np.zeros((500, 3), "f"), "action_masks": np.ones((500, 2), "f")}
        (actions,) = onnxruntime.InferenceSession(path).run(["continuous_actions"], feed)
        return np.arctanh(actions).std()

    trained = train()
    assert main(["export", str(trained.checkpoint), "--output", "again.onnx"]) == 0
    assert Path("again.onnx").read_bytes() == trained.model.read_bytes()
    monkeypatch.setattr(Actor, "for_play", lambda self: self)
    assert main(["export", str(trained.checkpoint), "--output", "noisy.onnx"]) == 0
    assert noise(trained.model) == pytest.approx(noise("noisy.onnx") / 10, rel=0.2)


def test_the_pace_is_as_set_unless_it_fills_a_slow_games_time(train, monkeypatch):
    def updates(**hyper):
        return tensors(train(small_auto(500, hyper), force=True))["adam.count"]

    assert updates(steps_per_update=2) == pytest.approx((500 - 64) / 2, abs=16)
    step = Echo.step
    monkeypatch.setattr(Echo, "step", lambda *given: time.sleep(0.1) or step(*given))
    assert 0 < updates(steps_per_update=1000, fill_idle_time=True) <= MOST_UPDATES * 520
    assert updates(steps_per_update=1000) == 0
