"""`--initialize-from` on a game whose observations, actions or behaviors have changed."""

from pathlib import Path

import jax
import numpy as np
import pytest
from score_games import Model, score

import tiltyard
from tiltyard import TiltyardError
from tiltyard.checkpoints import checkpoint
from tiltyard.checkpoints.transfer.carry import carried
from tiltyard.checkpoints.transfer.matching import match_sensors
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.game import Agent, Behavior
from tiltyard.learn.algorithms.auto import algorithm
from tiltyard.learn.update import LearnerState, Updater
from tiltyard.nets.memory import Memory
from tiltyard.nets.normalizer import including, scalings

from support import small, small_auto, snapshot


def sensor(name, *shape, **more):
    return ObservationSpec(shape, name, **more)


CAMERA, GOAL = sensor("Camera", 1, 20, 20), sensor("Goal", 2, goal=True)
OLD = BehaviorSpec(
    (CAMERA, sensor("Foes", 3, 2), GOAL, sensor("VectorSensor_size3", 3)), ActionSpec(1, (2, 3))
)
NEW = BehaviorSpec(
    (
        sensor("Added", 4),
        sensor("VectorSensor_size5", 5),
        sensor("Map", 2, 20, 20),
        CAMERA,
        sensor("Foes", 3, 2),
        sensor("Goal", 3, goal=True),
    ),
    ActionSpec(2, (3, 3, 2)),
)


def settings_of(trainer, **more):
    network = {"normalize": True, "hidden_units": 8, "memory": {"memory_size": 4}}
    hyper = {"buffer_size": 512, "batch_size": 64}
    given = {"trainer_type": trainer, "network_settings": network, "hyperparameters": hyper}
    return BehaviorSettings.model_validate(given | more)


def trained_looking(spec, settings, obs):
    """A state with random weights, and the statistics of these observations."""
    rng = np.random.default_rng(0)
    state = Updater(spec, settings, {}).initial_state(rng)
    state = state._replace(normalizers=including(state.normalizers, obs, slice(None)))
    tensors = checkpoint.named(state._asdict())
    for name in tensors:
        if name.startswith("networks."):
            tensors[name] = tensors[name] + rng.normal(0, 0.2, tensors[name].shape).astype("f4")
    spec_tree = {"observations": [vars(each) for each in spec.observations]}
    header = {
        "spec": spec_tree | {"actions": vars(spec.actions)},
        "settings": settings.model_dump(),
    }
    stored = checkpoint.Checkpoint(Path("old"), 0, tensors, header)
    return stored, LearnerState(**stored.fill(state._asdict()))


@pytest.mark.parametrize("trainer", ["auto", "ppo", "sac", "poca"])
def test_the_networks_compute_what_they_did(trainer):
    rng, n = np.random.default_rng(1), 6
    old_obs = [rng.normal(3, 2, (n, *each.shape)).astype("f4") for each in OLD.observations]
    stored, before = trained_looking(OLD, settings_of(trainer), old_obs)
    settings = settings_of(trainer, changed_observations={"VectorSensor_size5": [0, 3]})
    template = Updater(NEW, settings, {}).initial_state(rng)._asdict()
    after = LearnerState(**carried("B", stored, NEW, settings, template).fill(template))

    before, after = (state.on_device(jax.devices("cpu")[0]) for state in (before, after))
    new_obs = [rng.normal(3, 2, (n, *each.shape)).astype("f4") for each in NEW.observations]
    new_obs[1][:, [1, 2, 4]], new_obs[5][:, :2] = old_obs[3], old_obs[2]
    new_obs[3:5] = old_obs[:2]
    memory = Memory.starting_with(rng.uniform(-1, 1, (1, n, 4)).astype("f4"))
    (old, old_memory), (new, new_memory) = (
        state.networks.actor(obs, np.ones((n, size), bool), scalings(state.normalizers), memory)
        for state, obs, size in [(before, old_obs, 5), (after, new_obs, 8)]
    )
    close = {"abs": 1e-4}
    assert np.asarray(new_memory) == pytest.approx(np.asarray(old_memory), **close)
    assert np.asarray(new.mean) == pytest.approx(np.pad(old.mean, [(0, 0), (0, 1)]), **close)
    grown, same, added = map(np.exp, new.branches)
    assert same == pytest.approx(np.exp(old.branches[1]), **close)
    assert grown[:, :2] / (1 - grown[:, 2:]) == pytest.approx(np.exp(old.branches[0]), **close)
    assert 0 < grown[:, 2].max() < 0.02
    assert 0 < added[:, 1].max() < 0.02

    if trainer == "auto":
        action, taken = rng.uniform(-1, 1, (n, 2)), np.float32([[0, 1, 0, 0, 1]] * n)
        values = []
        for state, obs, size, chosen in [
            (before, old_obs, 1, taken),
            (after, new_obs, 2, np.insert(taken, [2, 5, 5], [0, 1, 0], axis=1)),
        ]:
            features, _ = state.networks.actor.body.encode(obs, scalings(state.normalizers), memory)
            q = state.networks.critic.twins[1]
            values.append(np.asarray(q.values(q.latent(features, action[:, :size])).of(chosen)))
        assert values[1] == pytest.approx(values[0], **close)
        untried = q.values(q.latent(features, action)).advantages[:, 0]
        assert (untried[:, 7] < untried[:, 6] - 0.2).all()


def test_the_outcomes_of_self_play_keep_their_choices():
    settings, name = settings_of("auto", self_play={}), "networks.critic.outcome.bias"
    old, new = (BehaviorSpec((GOAL,), ActionSpec(0, sizes)) for sizes in [(2, 2), (3, 2)])
    stored, _ = trained_looking(old, settings, (np.ones((1, 2), np.float32),))
    stored.tensors[name] = np.arange(1, 9, dtype=np.float32)
    template = Updater(new, settings, {}).initial_state(np.random.default_rng(1))._asdict()
    moved = carried("A", stored, new, settings, template).tensors[name]
    assert moved.tolist() == [1, 2, 0, 3, 4, 5, 6, 0, 7, 8]


def test_a_goal_that_comes_or_goes_is_refused_where_it_changes_the_layers():
    plain = BehaviorSpec(OLD.observations[3:], OLD.actions)
    obs, settings = [np.zeros((2, *each.shape)) for each in OLD.observations], settings_of("ppo")
    stored, _ = trained_looking(OLD, settings, obs)
    with pytest.raises(TiltyardError, match="goal signal"):
        carried("B", stored, plain, settings, None)


@pytest.mark.parametrize(
    ("old", "new", "changed", "expected"),
    [
        (sensor("V_size2", 2), sensor("V_size3", 3), {}, [0, 1, -1]),
        (sensor("V_size3", 3), sensor("V_size2", 2), {}, [0, 1]),
        (sensor("V_size3", 3), sensor("V_size2", 2), {"V_size2": [1]}, [0, 2]),
        (sensor("Before", 2), sensor("Renamed", 2), {}, [0, 1]),
        (sensor("V_size2", 2), sensor("StackingSensor_size2_V_size2", 4), {}, [-1, -1, 0, 1]),
        (
            sensor("StackingSensor_size3_V_size1", 3),
            sensor("StackingSensor_size2_V_size2", 4),
            {},
            [1, -1, 2, -1],
        ),
        (sensor("RayPerceptionSensor", 4), sensor("RayPerceptionSensor", 5), {}, None),
        (sensor("Camera", 3, 20, 20), sensor("Camera", 1, 20, 20), {}, None),
    ],
)
def test_which_values_are_the_earlier_ones(old, new, changed, expected):
    specs = (BehaviorSpec((each,), ActionSpec(1)) for each in (old, new))
    match = match_sensors(*specs, changed).get(0)
    assert (match and match.values.tolist()) == expected


class Namer(Agent):
    """Names the cue that it sees. Before the cue come `noise` values that mean nothing."""

    def __init__(self, name="Namer", noise=0, branches=(3,), continuous=0):
        behavior = Behavior(name, observations=noise + 3, branches=branches, continuous=continuous)
        super().__init__(behavior)
        self.noise = noise

    def on_episode_begin(self):
        self.cue = int(self.academy.rng.integers(3))

    def collect_observations(self, sensor):
        sensor.add(*self.academy.rng.normal(size=self.noise), *np.eye(3)[self.cue])

    def on_action_received(self, actions):
        self.add_reward(float(actions.discrete[0] == self.cue))
        self.end_episode()


def namers(*names, **changes):
    return lambda academy: [academy.add(Namer(name, **changes)) for name in names * 8]


def test_a_changed_game_starts_with_the_skill_and_says_what_changed(capsys):
    tiltyard.train(small(3000), env=namers("Namer"), run_id="old", seed=1)
    before, game = snapshot("results/old"), namers("Namer", noise=2, branches=(4, 2))
    flags = {"env": game, "initialize_from": "old", "force": True, "seed": 1}
    told = small(40, changed_observations={"VectorSensor_size5": [0, 1]})
    assert score(game, Model(tiltyard.train(told, **flags).model), 200) > 0.9
    output = capsys.readouterr().out
    assert "which was 'VectorSensor_size3'. New: its values [0 1]." in output
    assert "Discrete branches: [3] -> [4, 2]" in output
    assert score(game, Model(tiltyard.train(small(40), **flags).model), 200) < 0.6

    with pytest.raises(TiltyardError, match=r"\[\[3\]\].*now has .*\[\[5\]\].*--initialize-from"):
        tiltyard.train(env=game, run_id="old", resume=True, max_steps=4000)
    result = tiltyard.train(small(40), **flags | {"env": namers("Added", "Namer")})
    assert "no checkpoint of 'Added', so it starts untrained" in capsys.readouterr().out
    assert score(namers("Namer"), Model(result.behaviors["Namer"].model), 200) > 0.9

    for settings, env, message in [
        (small(), namers("Namer", branches=(), continuous=1), "shares no kind of action"),
        (small(changed_observations={"Vector": [1]}), game, "names 'Vector', but the sensors"),
        (small(changed_observations={"VectorSensor_size5": [1, 1]}), game, "2 different positions"),
    ]:
        with pytest.raises(TiltyardError, match=message):
            tiltyard.train(settings, **flags | {"env": env})
    after = snapshot("results/old")
    assert {path: data for path, data in after.items() if path in before} == before


@pytest.mark.lengthy
def test_auto_fits_its_values_before_a_trained_policy_may_move(monkeypatch):
    game = namers("Namer")
    source = tiltyard.train(small_auto(1000), env=game, run_id="old", seed=1).behaviors["Namer"]
    old = checkpoint.read(source.checkpoint).tensors

    def changed_parts():
        settings = small_auto(2000, checkpoint_interval=400, keep_checkpoints=9)
        result = tiltyard.train(settings, env=game, initialize_from="old", force=True, seed=1)
        paths = result.folder.glob("Namer/Namer-[48]0?.safetensors")
        by_step = {each.step: each.tensors for each in map(checkpoint.read, paths)}
        return [
            {
                name.split(".")[1]
                for name in old
                if "networks." in name and (old[name] != new[name]).any()
            }
            for _, new in sorted(by_step.items())
        ]

    assert changed_parts() == [{"critic"}, {"actor", "critic"}]
    monkeypatch.setattr(algorithm, "RECIPE", algorithm.RECIPE._replace(frozen_steps=0))
    assert changed_parts() == [{"actor", "critic"}] * 2
