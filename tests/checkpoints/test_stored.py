"""Each name that a checkpoint or a replay buffer stores is read, and written again unchanged."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.core.games import GameQuit
from tiltyard.envs.local import LocalGames

from support import STORED, replay_as_saved_today


@pytest.fixture(
    params=["2-auto", "2-auto-discrete", "2-poca", "2-ppo", "3-auto", "4-auto-self-play"]
)
def run(request):
    return Path(shutil.copytree(STORED / f"format-{request.param}", "results/stored"))


def test_a_stored_run_is_restored_whole(run, monkeypatch):
    """Without its model the last save counts as cut short, and is written again from memory."""
    (path,) = run.glob("*/*-[0-9]*.safetensors")
    before, model = checkpoint.read(path), run / f"{path.parent.name}.onnx"
    buffers = {each: replay_as_saved_today(each) for each in run.glob("*/*.npz")}
    assert bool(buffers) == (before.settings.trainer_type == "auto")
    exported = model.read_bytes()
    model.unlink()
    receive, calls = LocalGames.receive, iter([1])

    def first_report_only(games):
        if not next(calls, None):
            raise GameQuit
        return receive(games)

    monkeypatch.setattr(LocalGames, "receive", first_report_only)
    tiltyard.train(run_id="stored", resume=True)

    after = checkpoint.read(path)
    np.testing.assert_equal(after.tensors, before.tensors)
    old, new = before.header["progress"], after.header["progress"]
    assert new["shared"].pop("serial") == old["shared"].pop("serial") + 1
    assert new["chance"].pop("acting")["inc"] == old["chance"].pop("acting")["inc"]  # it has acted
    ended = [[each[1:] for each in p.pop("episodes", []) if each[-1] >= 0] for p in (old, new)]
    assert ended[1] == ended[0][-len(ended[1]) :]
    assert bool(ended[1]) == bool(ended[0])
    if before.header["format_version"] < 4:  # these runs have no curve and no rewards yet
        assert new.pop("curve")["start"] == before.step
        assert new.pop("rewards")["changes"] == 0
    assert new == old
    assert after.header["spec"] == before.header["spec"]
    assert after.settings == before.settings
    np.testing.assert_equal({each: dict(np.load(each)) for each in buffers}, buffers)
    assert model.read_bytes() == exported


def test_a_stored_best_model_keeps_its_score_and_the_run_trains_on(run, capsys, request):
    (path,) = run.glob("*/*-best.safetensors")
    best = checkpoint.read(path)
    (result,) = tiltyard.train(run_id="stored", resume=True).behaviors.values()
    assert (result.best_step, result.best_score) == (best.step, best.header["best"]["score"])

    (more,) = tiltyard.train(
        run_id="stored", resume=True, max_steps=2 * result.steps
    ).behaviors.values()
    assert checkpoint.read(more.checkpoint).tensors["adam.count"] > best.tensors["adam.count"]
    assert checkpoint.read(path).header["best"].keys() == {"score", "yardstick"}
    # These two were scored by their training reward, as it was estimated before.
    scored_another_way = request.node.callspec.params["run"] in ("2-poca", "2-auto-discrete")
    assert ("scored another way" in capsys.readouterr().out) == scored_another_way
