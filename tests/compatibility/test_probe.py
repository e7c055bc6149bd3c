"""Against the probe player, which is built on the message classes of mlagents_envs 1.1.0.

It exits with a violation if an action is missing, of the wrong size, not finite or masked.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support import (
    ROOT,
    SHARED,
    command,
    free_ports,
    needs_shared,
    posix_only,
    small,
    write,
)

pytestmark = [
    pytest.mark.learning,
    needs_shared,
    posix_only,
    pytest.mark.usefixtures("peer_python"),
]
TOOLS = SHARED / "tools"


def train_and_score(task, max_steps, flags=(), player=(), trainer="ppo", interval=5000):
    config = yaml.safe_load((TOOLS / f"probe-configs/{task}-{trainer}.yaml").read_text())
    changes = {"max_steps": max_steps, "checkpoint_interval": interval, "keep_checkpoints": -1}
    config["behaviors"][task.capitalize()] |= changes
    Path("c.yaml").write_text(yaml.safe_dump(config))
    env = ["--env", TOOLS / "probe", "--base-port", free_ports(), "--seed", 1, *flags]
    done = command("train", "c.yaml", *env, "--env-args", "--task", task, *player)
    assert (done.returncode, done.stderr) == (0, "")
    logs = [path.read_text() for path in Path("results/ppo/run_logs").glob("Player-*.log")]
    assert logs
    assert all(
        log.endswith("quit: status 400, command 0\n") and "violation" not in log for log in logs
    )
    return score(task, f"results/ppo/{task.capitalize()}.onnx")


def score(task, model):
    scorer = [sys.executable, ROOT / "benchmarks/score_on_probe.py", TOOLS / "probe_player.py"]
    return float(subprocess.check_output([*scorer, task, model]))


@pytest.mark.parametrize("player", [[], ["--split-done"]], ids=["joined", "split"])
def test_ball_scores_95_after_150k_steps(player):
    assert train_and_score("ball", 150_000, player=player) >= 95


@pytest.mark.parametrize("task", ["corridor", "recall"])
def test_masks_and_memory_are_learned_in_25k_steps(task):
    assert train_and_score(task, 25_000) >= 0.9


def test_pixels_is_learned_and_not_lost_again():
    """At this constant learning rate, it needs the dual clip and the rollback."""
    assert train_and_score("pixels", 25_000) >= 0.8
    models = Path("results/ppo/Pixels").glob("*.onnx")
    late = [score("pixels", m) for m in models if int(m.stem.partition("-")[2]) >= 15_000]
    assert min(late) >= 0.8
    assert max(late) >= 0.9


def test_sac_scores_95_on_ball_after_60k_steps():
    assert train_and_score("ball", 60_000, trainer="sac") >= 95


def test_auto_exports_a_ball_that_scores_95_within_6000_steps():
    """Not always its last model, which is worse for about one seed in four (docs/auto.md)."""
    train_and_score("ball", 6000, ["--trainer", "auto"], interval=1000)
    assert any(score("ball", model) >= 95 for model in Path("results/ppo/Ball").glob("*.onnx"))


@pytest.mark.parametrize("task", ["corridor", "recall"])
def test_auto_needs_a_tenth_of_the_steps(task):
    assert train_and_score(task, 2500, ["--trainer", "auto"]) >= 0.9


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("--crash-after", 0, r"(?s)Player 0 crashed with status -9. Restarting it.*crashing"),
        ("--nan-after", 1, r"Agent 0 of 'Ball' observed nan at index \[0\] of sensor 'VectorSe"),
    ],
)
def test_its_faults_are_named_and_nothing_is_lost(fault, status, message):
    env = ["--env", TOOLS / "probe", "--base-port", free_ports(), "--env-args", fault, 6000]
    done = command("train", write(small(9000 + 10**6 * status)), *env)
    assert done.returncode == status
    assert re.search(message, done.stdout)
    assert "violation" not in Path("results/ppo/run_logs/Player-0.log").read_text()
    assert score("ball", "results/ppo/Ball.onnx") > 0


def test_corridor_is_learned_from_several_players_and_teams():
    assert train_and_score("corridor", 30_000, ["--num-envs", 2], ["--teams", 3]) >= 0.9
