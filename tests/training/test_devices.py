"""Where a behavior learns. The CPU stands in for a GPU throughout."""

import logging
from types import SimpleNamespace

import jax
import pytest

import tiltyard
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tiltyard.learn.buffers import mirror, replay
from tiltyard.learn.buffers.table import Table
from tiltyard.training import devices

from support import small, small_auto
from support.tasks import Echo

TRAINERS = "ppo", "sac", "auto"
CPU = SimpleNamespace(platform="cpu")
GPU = SimpleNamespace(
    platform="gpu", device_kind="Card", memory_stats=lambda: {"bytes_limit": 10**6}
)


def spec_of(*shape):
    return BehaviorSpec((ObservationSpec(shape),), ActionSpec(2))


@pytest.mark.parametrize(
    ("shape", "batch", "units", "asked", "expected", "said"),
    [
        ((8,), 64, 128, None, (CPU, CPU), "on the CPU. Its updates are too small"),
        ((8,), 64, 128, GPU, (GPU, CPU), "learns on the GPU (Card)."),
        ((243,), 2048, 512, None, (GPU, CPU), "learns on the GPU"),
        ((243,), 2048, 512, CPU, (CPU, CPU), "learns on the CPU"),
        ((3, 84, 84), 64, 128, None, (GPU, GPU), "learns on the GPU"),
    ],
)
@pytest.mark.cpu
def test_a_gpu_gets_large_work(monkeypatch, caplog, shape, batch, units, asked, expected, said):
    monkeypatch.setattr(jax, "devices", lambda kind=None: [CPU if kind else GPU])
    given = {"hyperparameters": {"batch_size": batch}, "network_settings": {"hidden_units": units}}
    with caplog.at_level(logging.INFO):
        assert devices.place("A", spec_of(*shape), BehaviorSettings(**given), asked) == expected
    assert said in caplog.text


@pytest.mark.cpu
def test_twin_critics_go_to_a_gpu_sooner(monkeypatch):
    monkeypatch.setattr(jax, "devices", lambda kind=None: [CPU if kind else GPU])
    given = [{"trainer_type": name, "hyperparameters": {"batch_size": 128}} for name in TRAINERS]
    chosen = [devices.place("A", spec_of(243), BehaviorSettings(**each), None) for each in given]
    assert [each.learning for each in chosen] == [CPU, GPU, GPU]


def test_the_images_of_a_replay_buffer_go_to_a_gpu_that_has_room():
    fits, large = (Table.empty(spec_of(2, 2, 2), rows) for rows in (1000, 20_000))
    assert mirror.mirror_of(fits, GPU)
    assert not mirror.mirror_of(Table.empty(spec_of(8), 1000), GPU)
    assert (mirror.mirror_of(large, GPU), mirror.mirror_of(fits, CPU)) == (None, None)


@pytest.mark.parametrize("trainer", ["sac", "auto"])
@pytest.mark.lengthy
@pytest.mark.cpu
def test_drawing_on_the_device_gives_the_same_model(local, monkeypatch, trainer):
    """The ring turns over several times."""
    env, made = local(lambda seed: Echo(seed, continuous=1, branches=1, delay=1)), []
    config = small(400, {"buffer_size": 200, "steps_per_update": 4}, trainer_type="sac")
    config = small_auto(400, {"buffer_size": 200}) if trainer == "auto" else config
    plain = tiltyard.train(config, env=env, seed=1, run_id="host").behaviors["Task"]
    monkeypatch.setattr(
        replay, "mirror_of", lambda _, device: made.append(mirror.Mirror(device)) or made[0]
    )
    mirrored = tiltyard.train(config, env=env, seed=1, device="cpu").behaviors["Task"]
    assert made[0]._columns
    assert mirrored.model.read_bytes() == plain.model.read_bytes()


def test_a_missing_gpu_names_the_extra(local, capsys):
    tiltyard.train(small(20), env=local(lambda seed: Echo(seed, continuous=1)), device="cuda:99")
    said = capsys.readouterr().out
    assert "the extra `cuda`" in said
    assert "'Task' learns on the CPU." in said
