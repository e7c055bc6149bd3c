"""Checkpoints of `auto` of earlier formats."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from score_games import Model, score

import tiltyard
from tiltyard.checkpoints import checkpoint, migrations
from tiltyard.cli.main import main

from support import STORED, scalars, small_auto
from support.games import Pointer, many

RUN = STORED / "format-2-auto-discrete"
NEW = r"\.(keypoints\.|greedy\.|outcome\.|square$)"  # in formats 4 and 5


def test_only_the_second_critic_is_left_out():
    path = RUN / "Line/Line-2008.safetensors"
    stored, migrated = safetensors.numpy.load_file(path), checkpoint.read(path).tensors
    second = {name for name in stored if ".twins.1." in name}
    assert second
    assert stored.keys() - migrated.keys() == second
    for name in stored.keys() - second:
        np.testing.assert_array_equal(migrated[name], stored[name])


def test_a_users_encoder_gains_nothing_whatever_its_layers_are_called():
    tensors = safetensors.numpy.load_file(RUN / "Line/Line-2008.safetensors")
    own = "networks.actor.body.encoder.own.0.stack"
    migrated = migrations.migrated(tensors | {f"{own}.layers.0.bias": np.zeros(3)}, 2)
    assert migrated["networks.actor.body.stack.square"] == 0
    assert f"{own}.square" not in migrated


def test_a_run_with_discrete_actions_trains_on_without_a_dip(capsys):
    shutil.copytree(RUN, "results/stored")
    settings = {"default_settings": {"checkpoint_interval": 200, "keep_checkpoints": 9}}
    tiltyard.train(settings, run_id="stored", resume=True, max_steps=3000)
    assert "other parts" not in capsys.readouterr().out
    models = list(Path("results/stored/Line").glob("Line-[0-9]*.onnx"))
    assert len(models) >= 5
    assert min(score("line-discrete", Model(model), 50) for model in models) > 0.9
    logged = scalars("results/stored/Line")
    assert {value for _, value in logged["Policy/Novelty Weight"]} == {0}
    errors = [value for _, value in logged["Losses/Prediction Loss"]]
    assert errors[-1] < errors[0] / 2


def test_a_run_with_a_camera_exports_the_same_policy_and_trains_on(capsys):
    run = Path(shutil.copytree(STORED / "format-3-auto-camera", "results/stored"))
    stored, game = run / "Pointer/Pointer-8016", many(Pointer, side=20)
    assert main(["export", f"{stored}.safetensors", "--output", "again.onnx"]) == 0
    noise = np.random.default_rng(0).random((200, 3, 20, 20), np.float32) ** 4
    feed = {"obs_0": noise, "action_masks": np.ones((200, 4), np.float32)}
    before, after = (
        onnxruntime.InferenceSession(model).run(["deterministic_discrete_actions"], feed)[0]
        for model in (stored.with_suffix(".onnx"), "again.onnx")
    )
    assert len(np.unique(before)) > 1
    np.testing.assert_array_equal(after, before)

    settings = {"default_settings": {"checkpoint_interval": 1000, "keep_checkpoints": 9}}
    result = tiltyard.train(settings, env=game, run_id="stored", resume=True, max_steps=13_000)
    assert "other parts" not in capsys.readouterr().out
    models = list(run.glob("Pointer/Pointer-[0-9]*.onnx"))
    assert len(models) >= 5
    assert min(score(game, Model(model), 200) for model in models) > 0.9
    last = checkpoint.read(result.behaviors["Pointer"].checkpoint)
    keypoints = last.tensors["networks.actor.body.encoder.images.0.keypoints.layer.weight"]
    assert 0 < abs(keypoints).max() < 1e-3  # at full speed, they would disturb the policy


@pytest.mark.parametrize("trainer", ["auto", "ppo"])
def test_each_copy_of_an_actor_of_auto_gains_keypoints_and_no_other_network_does(trainer):
    config = small_auto(40, reward_signals={"extrinsic": {}, "curiosity": {}}, self_play={})
    flags = {"env": many(Pointer, side=20), "trainer": trainer}
    (result,) = tiltyard.train(config, **flags).behaviors.values()
    present = checkpoint.read(result.checkpoint).tensors
    earlier = {name: each for name, each in present.items() if not re.search(NEW, name)}
    copies = {name.split(".")[0] for name in present.keys() - earlier.keys()}
    assert copies == ({"networks", "adam", "self_play", "target"} if trainer == "auto" else set())
    shapes = {name: each.shape for name, each in migrations.migrated(earlier, 3).items()}
    assert shapes == {name: each.shape for name, each in present.items()}
