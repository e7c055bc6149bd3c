"""`mlagents-push-to-hf` and `mlagents-load-from-hf`, against a stand-in on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import onnx
import pytest
import yaml

import tiltyard
from tiltyard import demos
from tiltyard.metrics import history
from tiltyard.tools.hub import card, public_copy

from support import SHARED, STORED, needs_shared, small, snapshot
from support.hub_server import TOKEN, Hub


@pytest.fixture
def hub():
    with closing(Hub()) as server:
        yield server


def run(hub, command, *arguments, token=TOKEN):
    own = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    own |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": token, "HF_HOME": str(Path("hf").absolute())}
    own |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "NO_PROXY": "127.0.0.1"}
    script = f"import sys, tiltyard.cli.main as m; sys.exit(m.mlagents_{command}_hf())"
    line = [sys.executable, "-c", script, *map(str, arguments)]
    result = subprocess.run(line, env=own, capture_output=True, text=True, timeout=120, check=False)
    assert "Traceback" not in result.stderr
    return result.returncode, result.stdout + result.stderr


def test_a_run_goes_up_without_paths_and_comes_down_usable(hub, tmp_path, monkeypatch):
    # A real name can be so short that random weights contain it.
    monkeypatch.setattr(socket, "gethostname", lambda: "a-private-host")
    Path("game.py").write_text("from tiltyard.games.ball import make")
    game, demo = tmp_path / "game.py", tmp_path / "expert.demo"
    demos.write(demo, demos.Demo(observations=[[[0] * 8] * 9], continuous=[[0.5, 0]] * 9))
    settings = small(600, behavioral_cloning={"demo_path": str(demo)})
    result = tiltyard.train(settings, env=game, run_id="a", results_dir=tmp_path / "results")
    (result.folder / "notes.txt").write_text("private")
    (result.folder / "run_logs/Player-0.log").write_text(str(tmp_path))
    before = snapshot("results")

    flags = ["--run-id=a", "--local-dir=./results/a", "--commit-message=First push"]
    status, output = run(hub, "push_to", "--repo-id=me/ball", *flags)
    assert (status, hub.messages) == (0, ["First push"]), output
    assert snapshot("results") == before
    files, ball = hub.repos["me/ball"], result.behaviors["Ball"]
    assert files.keys() == {
        *("README.md", "config.json", "configuration.yaml", "Ball.onnx", "Ball-best.onnx"),
        *(f"Ball/{ball.checkpoint.name}", "Ball/events.out.tfevents.0.hub"),
    }
    for private in (tmp_path.name, socket.gethostname()):
        assert not [
            name for name, data in files.items() if private.encode() in data + name.encode()
        ]
    _, metadata, page = files["README.md"].decode().split("---\n", 2)
    assert "ML-Agents-Ball" in yaml.safe_load(metadata)["tags"]
    assert f"| Ball | Mean reward in training | {ball.curve[600]:.3f} | 600 |" in page
    assert "demo_path: expert.demo" in page
    assert json.loads(files["config.json"])["default_settings"]["max_steps"] == 600

    assert run(hub, "load_from", "--repo-id", "me/ball", "--local-dir", "theirs")[0] == 0
    assert [path.name for path in Path("theirs").iterdir()] == ["ball"]
    assert Path("theirs/ball/Ball.onnx").read_bytes() == result.model.read_bytes()
    assert history.curves(Path("theirs/ball/Ball")) == ball.curves
    more = tiltyard.train(env=game, results_dir="theirs", run_id="ball", resume=True, max_steps=700)
    assert 700 < more.behaviors["Ball"].steps < 800
    assert more.curve == ball.curve

    before = snapshot("theirs")
    status, output = run(hub, "load_from", "--repo-id", "me/ball", "--local-dir", "theirs")
    assert (status, "already exists" in output, snapshot("theirs")) == (1, True, before)


def test_a_download_brings_no_code_and_names_none(hub):
    settings = {
        "env_settings": {"env_path": "/bin/sh", "env_args": ["-c", "touch owned"]},
        "evaluation": {"env_path": "gym:evil:Id-v0"},
        "default_settings": {"max_steps": 9, "reward_signals": {"a": {"use": "evil.py:A"}}},
    }
    text = yaml.safe_dump(settings).encode()
    hub.repos["x/y"] = {"A.onnx": b"1", "evil.py": b"2", "configuration.yaml": text}
    assert run(hub, "load_from", "--repo-id", "x/y")[0] == 0
    assert not Path("y/evil.py").exists()
    assert yaml.safe_load(Path("y/configuration.yaml").read_text()) == {
        "env_settings": {},
        "evaluation": {},
        "default_settings": {"max_steps": 9, "reward_signals": {}},
    }


def test_mistakes_get_a_message(hub):
    Path("secret.txt").write_text("private")
    for flags, message in [(["me/a"], "not the folder of a finished run"), (["a"], "OWNER/NAME")]:
        status, output = run(hub, "push_to", "--repo-id", *flags)
        assert (status, message in output, hub.requests) == (1, True, 0), output
    shutil.copytree(STORED / "format-1", "results/old")
    status, output = run(hub, "push_to", "--repo-id=me/a", "--run-id=old", token="hf_wrong")
    assert (status, "hf auth login" in output) == (1, True), output
    status, output = run(hub, "load_from", "--repo-id=me/none", "--local-dir=down")
    assert (status, "status 404" in output, list(Path("down").iterdir())) == (1, True, []), output


def test_a_name_stays_text_in_the_card():
    page = card.text("a/b", {"<b>|[x](y)": {}}, "name: '```'\n").split("---\n", 2)[2]
    assert not any(mark in page for mark in ("<b>", "[x]"))
    assert "````yaml\nname: '```'\n````" in page


@needs_shared
def test_a_run_of_ml_agents_loses_the_paths_in_its_model():
    run = Path(shutil.copytree(SHARED / "corpus/runs/maze", "maze"))
    model = onnx.load(run / "AgentMaze/AgentMaze-500032.onnx")
    model.graph.node[3].doc_string = "C:/Users/Someone/networks.py(12)"
    onnx.save(model, run / "AgentMaze.onnx")
    public_copy.write(run, "configuration.yaml", "me/maze", Path("copy"))
    copied = snapshot("copy")
    assert not any(b"Someone" in data for data in copied.values())
    assert Path("copy/AgentMaze/AgentMaze-500032.pt") in copied
    assert tiltyard.load("copy").path == Path("copy/AgentMaze.onnx")
    assert "| AgentMaze | Mean reward in training |" in copied[Path("copy/README.md")].decode()


def test_a_teacher_in_a_checkpoint_loses_the_paths_in_its_model():
    model = onnx.load(tiltyard.train(small(20), env="echo", run_id="teacher").model)
    model.graph.node[3].doc_string = "C:/Users/Someone/networks.py(12)"
    onnx.save(model, "theirs.onnx")
    config = small(4000, summary_freq=16)
    cut = tiltyard.train(config, env="echo", teacher="theirs.onnx", callbacks=lambda _: False)
    saved = cut.behaviors["Echo"].checkpoint
    assert b"Someone" in saved.read_bytes()
    public_copy.write(cut.folder, "configuration.yaml", "me/echo", Path("copy"))
    assert not any(b"Someone" in data for data in snapshot("copy").values())
    more = tiltyard.train(results_dir=".", run_id="copy", resume=True, max_steps=400)
    assert "Losses/Teacher Loss" in more.behaviors["Echo"].curves
