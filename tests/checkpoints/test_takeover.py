"""Checkpoints of ML-Agents: exported, resumed and started from. And exporting our own."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import yaml
from score_games import record

import tiltyard
from tiltyard.checkpoints import checkpoint
from tiltyard.cli.main import main
from tiltyard.core.user_code import load
from tiltyard.game import Agent, Behavior
from tiltyard.game.driven import DrivenGame
from tiltyard.learn.learner import Learner

from support import ISOLATED, SCRIPT, SHARED, needs_shared, posix_only, small, snapshot


def assert_alike(ours, theirs, squashed=False):
    """On every output that is not random. Of a sampled branch, the likeliest choice."""
    ours, theirs = (onnxruntime.InferenceSession(path) for path in (ours, theirs))
    assert {i.name: i.shape[1:] for i in ours.get_inputs()} == {
        i.name: i.shape[1:] for i in theirs.get_inputs()
    }
    rng = np.random.default_rng(0)
    feed = {i.name: rng.random((40, *i.shape[1:]), np.float32) for i in theirs.get_inputs()}
    feed |= {"action_masks": np.ones_like(feed["action_masks"])} if "action_masks" in feed else {}
    names = [
        o.name
        for o in theirs.get_outputs()
        if o.name not in ("continuous_actions", "discrete_actions")
    ]
    for name, got, expected in zip(
        names, ours.run(names, feed), theirs.run(names, feed), strict=True
    ):
        squash = squashed and name == "deterministic_continuous_actions"  # which theirs forgets
        np.testing.assert_allclose(
            got, np.tanh(expected) if squash else expected, atol=1e-4, err_msg=name
        )
    if "action_masks" in feed:
        onnxruntime.set_seed(0)
        many = {
            name: np.repeat(value[:3], 2000, axis=0)
            for name, value in feed.items()
            if value.ndim < 4
        }
        if many.keys() == feed.keys():
            means = [
                s.run(["discrete_actions"], many)[0].reshape(3, 2000, -1).mean(1)
                for s in (ours, theirs)
            ]
            np.testing.assert_allclose(*means, atol=0.1)


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("corpus/runs/*/*/*.pt")), ids=lambda p: p.stem)
def test_a_real_checkpoint_exports_as_the_model_beside_it(torch, path):
    assert main(["export", str(path), "--output", "ours.onnx"]) == 0
    assert_alike("ours.onnx", path.with_suffix(".onnx"))


@needs_shared
def test_a_checkpoint_by_itself_takes_its_sensors_from_the_command(torch, capsys):
    path = SHARED / "corpus/runs/maze/AgentMaze/AgentMaze-500032.pt"
    shutil.copy(path, "alone.pt")
    assert main(["export", "alone.pt", "-o", "a.onnx"]) == 0
    assert "taken to be vectors of [40]" in capsys.readouterr().out
    assert main(["export", "alone.pt", "-o", "b.onnx", "--observations", "28", "11"]) == 1
    assert "--observations" in capsys.readouterr().err
    assert main(["export", "alone.pt", "-o", "b.onnx", "--observations", "28", "12"]) == 0
    assert_alike("b.onnx", path.with_suffix(".onnx"))


@needs_shared
def test_a_real_run_is_taken_over_and_nothing_of_it_is_lost(torch, local):
    shutil.copytree(
        SHARED / "corpus/runs/push_button",
        run := Path("results/theirs"),
        copy_function=shutil.copyfile,
    )
    before = snapshot(run)

    class Pusher(Agent):
        def collect_observations(self, sensor):
            sensor.add(0, 0, 0, 0)

    behavior = Behavior("PushButton", observations=4, branches=[3, 3, 2])
    env = local(lambda seed: DrivenGame(lambda academy: academy.add(Pusher(behavior)), seed))
    config = {"default_settings": {"max_steps": 121_230, "keep_checkpoints": 1}}
    resumed = tiltyard.train(config, env=env, run_id="theirs", resume=True).behaviors["PushButton"]
    assert resumed.steps == 121_231
    assert_alike(resumed.model, run / "PushButton/PushButton-121201.onnx")
    after = snapshot(run)
    for path, data in before.items():
        assert data in (after[path], after.get(run / "run_logs/mlagents" / path.name))
    config["default_settings"]["max_steps"] = 5
    (run / "PushButton/PushButton-121231.safetensors").unlink()
    begun = tiltyard.train(config, env=env, run_id="ours", initialize_from="theirs").behaviors[
        "PushButton"
    ]
    assert begun.steps == 6
    assert_alike(begun.model, resumed.model)


def test_a_checkpoint_that_would_run_code_or_is_cut_is_refused(torch, capsys):
    class Trap:
        def __reduce__(self):
            return Path("ran").touch, ()

    torch.save({"Policy": Trap()}, "trap.pt")
    Path("cut.pt").write_bytes(Path("trap.pt").read_bytes()[:99])
    for name in ("trap.pt", "cut.pt"):
        assert main(["check", name]) == 1
        assert f"{name} is damaged, or is not a checkpoint" in capsys.readouterr().err
    assert not Path("ran").exists()


def test_our_own_checkpoint_exports_as_it_did_in_training():
    (behavior,) = tiltyard.train(small(network={"normalize": True}), env="line").behaviors.values()
    assert main(["export", str(behavior.checkpoint), "--output", "again.onnx"]) == 0
    assert Path("again.onnx").read_bytes() == behavior.model.read_bytes()


MENAGERIE = """
import numpy as np
from tiltyard.game import *

class Any(Agent):
    def __init__(self, name, side, entities):
        self.goal, self.buffers = VectorSensor(2, goal=True), [BufferSensor(3, n, name=f"B{n}") for n in entities]
        eye = CameraSensor(lambda: self.academy.rng.integers(255, size=(side, side, 3), dtype=np.uint8), width=side, height=side)
        behavior = Behavior(name, observations=3, continuous=2, branches=[2, 3])
        super().__init__(behavior, sensors=[self.goal, eye, *self.buffers], max_step=4)
    def collect_observations(self, sensor):
        sensor.add(self.academy.rng.random(3))
        self.goal.add(self.academy.rng.random(2))
    def heuristic(self, actions):
        pass

def make(academy):
    for kind in [("A", 15, []), ("B", 36, [2]), ("C", 5, [2, 4]), ("D", 20, [])]:
        academy.add(Any(*kind))
"""  # noqa: E501


@posix_only
def test_every_kind_of_network_is_read_as_mlagents_wrote_it(torch, peer_python, monkeypatch):
    def behavior(trainer, encoder, hyper=(), **more):
        network = {"hidden_units": 8, "normalize": True, "vis_encode_type": encoder} | more
        hyper = {"batch_size": 4, "buffer_size": 8, "learning_rate": 0.01, **dict(hyper)}
        return {
            "trainer_type": trainer,
            "max_steps": 12,
            "hyperparameters": hyper,
            "network_settings": network,
        }

    Path("game.py").write_text(MENAGERIE)
    memory, own = (
        {"sequence_length": 2, "memory_size": 6},
        {"network_settings": {"hidden_units": 4, "vis_encode_type": "match3", "normalize": True}},
    )
    gail = own | {
        "demo_path": str(record(load("game.py"), "demos", 10)),
        "use_vail": True,
        "use_actions": True,
    }
    behaviors = {
        "A": behavior("ppo", "resnet", memory=memory)
        | {"reward_signals": {"extrinsic": {}, "curiosity": own, "rnd": own, "gail": gail}},
        "B": behavior("sac", "nature_cnn", {"steps_per_update": 4}, num_layers=1),
        "C": behavior("poca", "match3", memory=memory, num_layers=3),
        "D": behavior("ppo", "simple", {"shared_critic": True}, goal_conditioning_type="none"),
    }
    Path("c.yaml").write_text(yaml.safe_dump({"behaviors": behaviors}))
    line = [*ISOLATED, Path(peer_python).with_name("mlagents-learn"), "c.yaml", f"--env={SCRIPT}"]
    done = subprocess.run(
        [*line, "--env-args", "host", "game.py"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    for name in behaviors:
        assert main(["export", f"results/ppo/{name}/checkpoint.pt", "-o", f"{name}.onnx"]) == 0
        assert_alike(f"{name}.onnx", f"results/ppo/{name}.onnx", squashed=name == "B")

    monkeypatch.setattr(Learner, "_warm_up", lambda _: None)  # no update comes, so none is compiled
    for each in behaviors.values():
        each["max_steps"] = 1
    begun = tiltyard.train(
        {"behaviors": behaviors}, env="game.py", run_id="ours", initialize_from="ppo"
    )
    for name, result in begun.behaviors.items():
        theirs, ours = (
            checkpoint.read(Path(f"results/ppo/{name}/checkpoint.pt")).tensors,
            safetensors.numpy.load_file(result.checkpoint),
        )
        learned = {key for key in ours if not re.search(r"adam\.|log_entropy_weights|^seen\.", key)}
        assert learned == theirs.keys()
