"""Checkpoints of `auto` from before format 3."""

import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy
from score_games import Model, score

import tiltyard
from tiltyard.checkpoints import checkpoint

from support import STORED, scalars

RUN = STORED / "format-2-auto-discrete"


def test_only_the_second_critic_is_left_out():
    path = RUN / "Line/Line-2008.safetensors"
    stored, migrated = safetensors.numpy.load_file(path), checkpoint.read(path).tensors
    second = {name for name in stored if ".twins.1." in name}
    assert second
    assert stored.keys() - migrated.keys() == second
    for name in stored.keys() - second:
        np.testing.assert_array_equal(migrated[name], stored[name])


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
