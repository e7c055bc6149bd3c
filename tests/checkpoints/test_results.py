"""The run folder: what is in it, and going on from it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy

import tiltyard
from tiltyard import TiltyardError
from tiltyard.checkpoints import checkpoint
from tiltyard.core import files

from support import STORED, assert_holds, scalars, small, snapshot
from support.tasks import Echo

RUN = Path("results/ppo")
TAGS = {
    "Environment/Cumulative Reward",
    "Environment/Episode Length",
    *(f"Losses/{name} Loss" for name in ("Policy", "Value")),
    *(f"Policy/{name}" for name in ("Entropy", "Learning Rate", "Epsilon", "Beta")),
    *(f"Policy/{name}" for name in ("Approx KL", "Clip Fraction", "Explained Variance")),
    *(f"Policy/Extrinsic {name}" for name in ("Reward", "Value Estimate")),
}


@pytest.fixture
def train(local):
    env = local(lambda seed: Echo(seed, continuous=1, branches=1, delay=1))

    def run(config=None, **flags):
        config = config or small(800, network={"normalize": True})
        return tiltyard.train(config, **{"env": env, "seed": 1} | flags).behaviors["Task"]

    return run


def tensors(result):
    return safetensors.numpy.load_file(result.checkpoint)


def test_the_folder_is_laid_out_as_mlagents_does(train, capsys):
    train(small(800, checkpoint_interval=160, keep_checkpoints=2))
    names = {
        re.sub(r"tfevents.*", "tfevents", p.relative_to(RUN).as_posix()) for p in snapshot(RUN)
    }
    assert names == {
        "Task.onnx",
        "Task-best.onnx",
        "Task/Task-best.safetensors",
        "configuration.yaml",
        "Task/events.out.tfevents",
        *(f"Task/Task-{step}.{kind}" for step in (800, 816) for kind in ("onnx", "safetensors")),
        *(f"run_logs/{name}.json" for name in ("timers", "training_status")),
    }
    assert (RUN / "Task.onnx").read_bytes() == (RUN / "Task/Task-816.onnx").read_bytes()

    status = json.loads((RUN / "run_logs/training_status.json").read_text())
    assert [saved["steps"] for saved in status["Task"]["checkpoints"]] == [800, 816]
    assert status["Task"]["final_checkpoint"]["file_path"] == str(RUN / "Task.onnx")
    assert status["metadata"]["stats_format_version"] == "0.3.0"
    timers = json.loads((RUN / "run_logs/timers.json").read_text())
    assert timers["gauges"]["Task.Step.mean"] == {"value": 800, "min": 400, "max": 800, "count": 2}
    assert timers["children"]["acting"]["count"] == 52

    logged = scalars(RUN / "Task")
    assert logged.keys() == TAGS | {
        "Environment/Cumulative Reward_hist",
        "Hyperparameters/text_summary",
    }
    assert logged["Environment/Episode Length"] == [(400, 1), (800, 1)]
    reward = logged["Environment/Cumulative Reward"][0][1]
    spread = (reward * (1 - reward)) ** 0.5  # returns are 0 or 1
    line = (
        rf"Time Elapsed: \d+\.\d{{3}} s\. Mean Reward: {reward:.3f}\. Std of Reward: {spread:.3f}\."
    )
    assert re.search(
        rf"^\[INFO\] Task\. Step: 400\. {line} Training\.$", capsys.readouterr().out, re.M
    )


def test_tensorboard_itself_reads_the_events(train, peer_python):
    train()
    script = (
        "from tensorboard.backend.event_processing.event_accumulator import EventAccumulator\n"
        "import json; print(json.dumps(EventAccumulator('results/ppo/Task').Reload().Tags()))"
    )
    tags = json.loads(subprocess.check_output([peer_python, "-c", script]))
    assert set(tags["scalars"]) == TAGS
    assert tags["histograms"] == ["Environment/Cumulative Reward_hist"]
    assert tags["tensors"] == ["Hyperparameters/text_summary"]


def test_even_checkpoints(train):
    train(small(800, even_checkpoints=True, keep_checkpoints=5))
    assert sorted(int(p.stem[5:]) for p in RUN.glob("Task/*.onnx")) == [320, 480, 640, 800, 816]


def test_the_written_configuration_repeats_the_run_exactly(train):
    first = train(seed=-1)
    again = tiltyard.train(RUN / "configuration.yaml", run_id="again").behaviors["Task"]
    assert first.model.read_bytes() == again.model.read_bytes()
    assert first.model.read_bytes() != train(run_id="other", seed=10_000).model.read_bytes()


def test_resuming_restores_everything_and_goes_on(train):
    first = train()
    saved, model = tensors(first), first.model.read_bytes()
    assert saved["adam.count"] > 0
    unchanged = train(resume=True, force=True)  # it is past max_steps
    np.testing.assert_equal(tensors(unchanged), saved)
    assert unchanged.model.read_bytes() == model
    longer = train(small(1600, network={"normalize": True}, summary_freq=400), resume=True)
    assert longer.steps == 1616
    assert tensors(longer)["adam.count"] > saved["adam.count"]
    assert sorted(step for step, _ in scalars(RUN / "Task")["Policy/Entropy"]) == [
        400,
        800,
        1200,
        1600,
    ]


@pytest.mark.parametrize(
    "init_path", [None, "Task-816.safetensors", "results/ppo/Task/Task-816.safetensors"]
)
def test_initialising_takes_the_weights_and_starts_at_step_zero(train, init_path):
    source, before = tensors(train()), snapshot(RUN)
    config = small(20, network={"normalize": True}, init_path=init_path)
    second = train(config, run_id="second", initialize_from="ppo", seed=2)
    assert second.steps == 32
    assert_holds(second.checkpoint, {k: v for k, v in source.items() if not k.startswith("seen.")})
    assert snapshot(RUN) == before


def test_inference_plays_the_saved_policy_and_changes_nothing(train, capsys):
    train(small(8000))
    before = snapshot(RUN)
    capsys.readouterr()
    played = train(small(400), resume=True, inference=True, deterministic=True)
    assert (played.steps, played.mean_reward, played.model) == (8016 + 416, 1, None)
    assert snapshot(RUN) == before
    assert "Not Training." in capsys.readouterr().out


def test_force_replaces_only_what_a_run_wrote(train):
    train()
    keepsakes = [RUN / "notes.txt", RUN / "Task/Task-best.onnx", RUN / "Task/Task-best.safetensors"]
    for path in keepsakes:
        path.touch()
    train(small(100), force=True)
    assert all(path.exists() for path in keepsakes)
    assert not list(RUN.glob("Task/Task-816.*"))
    assert len(list(RUN.glob("Task/events*"))) == 1


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        (None, {}, "already exists. Use --resume .*--force"),
        (None, {"inference": True, "force": True}, "already exists. Use --resume"),
        (None, {"run_id": "pop", "resume": True}, "no such run.*'ppo'"),
        (None, {"run_id": "new", "initialize_from": "pop"}, "no such run.*'ppo'"),
        (None, {"initialize_from": "ppo", "force": True}, "takes its weights from"),
        (None, {"run_id": "../out"}, "inside the results folder"),
        (None, {"run_id": "C:\\out"}, "inside the results folder"),
        (
            None,
            {"env": "ball", "run_id": "b", "initialize_from": "ppo"},
            "of 'Ball'. It has 'Task'",
        ),
        (None, {"torch_device": "gpu0", "force": True}, "Unknown device"),
        (None, {"eval_env": "gmae.py", "force": True}, "Evaluation cannot start"),
        ({"behaviors": {"Other": {}}}, {"force": True}, "has the behavior 'Task'"),
        (
            small(600, {"buffer_size": 10**12}, trainer_type="sac"),
            {"force": True},
            r"'Task' cannot start: its replay buffer needs [\d,.]+ GB, for 1,000,000,000,000 steps",
        ),
        (small(behavioral_cloning={"demo_path": "x"}), {"force": True}, "no demonstration at"),
        (small(init_path="x.safetensors"), {"force": True}, "no checkpoint x.safetensors"),
        (
            small(network={"normalize": True, "hidden_units": 8}),
            {"resume": True},
            r"body\.stack\.layers\.0\.bias is \[16\] in the checkpoint and \[8\] in this run",
        ),
        (
            small(network={"normalize": False}),
            {"resume": True},
            r"normalizers\.0\.mean is \[3\] in the checkpoint and absent",
        ),
    ],
)
def test_a_refused_start_loses_nothing(train, config, flags, message):
    train()
    before = snapshot(".")
    with pytest.raises(TiltyardError, match=message):
        train(config, **flags)
    assert snapshot(".") == before


@pytest.mark.parametrize("name", ["checkpoint.pt", "model-5.ckpt.index"])
def test_a_run_of_mlagents_is_not_resumed_from_nothing(train, name):
    files.write(RUN / "Task" / name, b"theirs")
    files.write(RUN / "Task.onnx", b"theirs")
    with pytest.raises(TiltyardError, match=r"is damaged|needs torch|of TensorFlow"):
        train(resume=True)
    assert set(snapshot(RUN).values()) == {b"theirs"}


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", checkpoint.FORMAT_VERSION + 1)
        checkpoint.write(Path("c.safetensors"), {"w": np.ones(1)}, 1, {})
    with pytest.raises(TiltyardError, match="newer Tiltyard"):
        checkpoint.read(Path("c.safetensors"))


def test_a_failed_write_keeps_the_old_file(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    files.write(Path("f"), b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(TiltyardError, match="No space left"):
        files.write(Path("f"), b"new")
    assert snapshot(".") == {Path("f"): b"old"}


def test_a_run_folder_of_format_1_resumes_whole(train):
    """Never rewrite this fixture. A new format gets a new one beside it."""
    shutil.copytree(STORED / "format-1", RUN)
    stored = safetensors.numpy.load_file(RUN / "Task/Task-4016.safetensors")
    feed = {"obs_0": np.float32([[1, 0, 1], [-1, 0, 1]]), "action_masks": np.ones((2, 2), "f")}

    def likeliest():
        names = ["deterministic_continuous_actions", "deterministic_discrete_actions"]
        return np.c_[*onnxruntime.InferenceSession(RUN / "Task.onnx").run(names, feed)]

    expected = likeliest()
    (RUN / "Task.onnx").unlink()
    resumed = train(RUN / "configuration.yaml", resume=True)
    assert resumed.steps == 4016
    assert_holds(resumed.checkpoint, stored)
    np.testing.assert_allclose(likeliest(), expected, atol=1e-6)
    status = json.loads((RUN / "run_logs/training_status.json").read_text())
    assert status["level"] == {"lesson_num": 1}
