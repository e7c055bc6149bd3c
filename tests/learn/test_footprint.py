"""What cannot fit is refused before it is made, and the message names the settings."""

from types import SimpleNamespace

import jax
import numpy as np
import psutil
import pytest

from tiltyard.checkpoints import checkpoint
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.learn.update import Updater
from tiltyard.nets.counting import Counter

VECTOR, GOAL = ObservationSpec((8,)), ObservationSpec((2,), goal=True)
IMAGE, ENTITIES = ObservationSpec((3, 84, 84)), ObservationSpec((5, 4))
DEEP = {"hidden_units": 2000, "num_layers": 100}
FLAT = {"hidden_units": 5000, "num_layers": 1, "vis_encode_type": "fully_connected"}


class NoDraws:
    """A generator that fails as soon as a weight is made."""


def spec(*sensors):
    return BehaviorSpec(sensors or (VECTOR,), ActionSpec(2, (3,)))


def memory_free(monkeypatch, size):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=size))


@pytest.mark.parametrize("trainer", ["ppo", "poca", "sac", "auto"])
def test_the_count_is_that_of_the_real_networks_but_for_biases(trainer):
    network = {"hidden_units": 32, "memory": {"sequence_length": 4}}
    settings = BehaviorSettings(trainer_type=trainer, network_settings=network)
    algorithm = Updater(spec(VECTOR, GOAL, IMAGE, ENTITIES), settings, {}).algorithm
    counter = Counter(10**9, "")
    algorithm.initial_state(counter)
    leaves = jax.tree.leaves(algorithm.initial_state(np.random.default_rng(0)).networks)
    matrices = sum(leaf.size for leaf in leaves if leaf.ndim > 1)
    assert matrices <= counter.weights <= sum(leaf.size for leaf in leaves)


@pytest.mark.parametrize(
    ("settings", "sensor", "named"),
    [
        ({"network_settings": DEEP}, VECTOR, r"num_layers \(100\)"),
        ({"network_settings": {"hidden_units": 4, "num_layers": 1024}}, VECTOR, "num_layers"),
        ({"network_settings": {"hidden_units": 4000}, "trainer_type": "sac"}, VECTOR, "hidden_u"),
        ({"network_settings": {"hidden_units": 4000}, "trainer_type": "poca"}, VECTOR, "hidden_u"),
        ({"network_settings": {"memory": {"memory_size": 10**4}}}, VECTOR, "memory_size"),
        ({"network_settings": {"memory": {"memory_size": 10**12}}}, VECTOR, "memory_size"),
        ({"network_settings": {"hidden_units": 400}}, GOAL, r"hidden_units \(400\)"),
        ({"network_settings": FLAT}, IMAGE, "smaller observations"),
        ({"reward_signals": {"rnd": {"network_settings": DEEP}}}, VECTOR, "rnd's hidden_units"),
        ({"trainer_type": "auto", "hyperparameters": {"critic_units": 8000}}, VECTOR, "critic_u"),
        ({"hyperparameters": {"buffer_size": 10**5}}, IMAGE, r"buffer_size \(100000\)"),
        ({"hyperparameters": {"num_epoch": 10**9}}, VECTOR, "num_epoch"),
        ({"trainer_type": "sac", "hyperparameters": {"batch_size": 10**7}}, VECTOR, "batch_size"),
        ({"self_play": {"window": 10**5, "save_steps": 1}}, VECTOR, "window"),
    ],
)
def test_what_does_not_fit_in_two_gigabytes_is_refused(monkeypatch, settings, sensor, named):
    memory_free(monkeypatch, 2 * 10**9)
    with pytest.raises(ConfigError, match=named):
        Updater(spec(sensor), BehaviorSettings(**settings), {}).initial_state(NoDraws())


def test_an_actor_that_could_not_be_exported_is_refused_whatever_the_memory(monkeypatch):
    memory_free(monkeypatch, 10**15)
    settings = BehaviorSettings(network_settings={"hidden_units": 12800, "num_layers": 1000})
    with pytest.raises(ConfigError, match="536,870,912 weights, which is the limit"):
        checkpoint.actor_weights(None, spec(), settings, NoDraws())


def test_playing_needs_less_memory_than_learning(monkeypatch):
    memory_free(monkeypatch, 2 * 10**7)
    settings = BehaviorSettings(network_settings={"hidden_units": 800})
    checkpoint.actor_weights(None, spec(), settings, np.random.default_rng(0))
    with pytest.raises(ConfigError, match="free memory"):
        Updater(spec(), settings, {}).initial_state(NoDraws())
