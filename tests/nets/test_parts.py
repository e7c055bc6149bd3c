"""What a checkpoint keeps of each algorithm, reward model and opponent."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from score_games import record

import tiltyard
from tiltyard.game import Agent, Behavior, CameraSensor, VectorSensor
from tiltyard.game.driven import DrivenGame

from support import STORED, assert_holds, replay_as_saved_today, small
from support.games import Quiz, many

PARTS = STORED / "format-1-parts"
TINY = {"hidden_units": 2, "num_layers": 1, "normalize": True, "vis_encode_type": "fully_connected"}
OWN = {"network_settings": TINY}


class Everything(Agent):
    def __init__(self, team=0):
        eye = CameraSensor(lambda: np.full((2, 2, 3), self.step_count, np.uint8), width=2, height=2)
        self.goal = VectorSensor(1, goal=True)
        sensors = [eye, self.goal]
        behavior = Behavior("All", observations=1, continuous=1, branches=[2], team=team)
        super().__init__(behavior, sensors=sensors, max_step=5)

    def collect_observations(self, sensor):
        sensor.add(self.step_count)
        self.goal.add(1)

    def heuristic(self, actions):
        actions.continuous[0] = 0.5


def teams(academy):
    return [academy.add(Everything(team)) for team in (0, 1)]


def everything(trainer):
    """The settings of tests/stored/format-1-parts."""
    demo = {"demo_path": str(record(teams, "demos", 20))}
    gail = OWN | demo | {"use_actions": True, "use_vail": True}
    return small(
        100,
        {"batch_size": 8, "buffer_size": 40}
        | ({"save_replay_buffer": True} if trainer == "sac" else {}),
        TINY | {"memory": {"sequence_length": 2, "memory_size": 2}},
        trainer_type=trainer,
        reward_signals={"extrinsic": {}, "curiosity": OWN, "rnd": OWN, "gail": gail},
        behavioral_cloning=demo,
        self_play={"save_steps": 60, "team_change": 70},
    )


def everything_for_auto():
    """The settings of tests/stored/format-1-parts/auto."""
    settings = everything("auto")["default_settings"]
    del settings["self_play"]
    settings["hyperparameters"] |= {"buffer_size": 400, "buffer_init_steps": 16, "critic_units": 2}
    return {"default_settings": settings}


@pytest.mark.parametrize("trainer", ["sac", "poca", "auto"])
def test_a_stored_run_with_every_part_resumes_whole(local, capsys, trainer):
    """Never rewrite these fixtures. A new format gets new ones beside them."""
    shutil.copytree(PARTS, "results")
    (path,) = Path("results", trainer).glob("All/*.safetensors")
    stored, env = safetensors.numpy.load_file(path), local(lambda seed: DrivenGame(teams, seed))
    replay = path.with_name("last_replay_buffer.npz")
    before = {} if trainer == "poca" else replay_as_saved_today(replay)
    config = everything_for_auto() if trainer == "auto" else everything(trainer)
    tiltyard.train(config, env=env, run_id=trainer, resume=True)
    assert path.with_suffix(".onnx").is_file()  # so it has been saved again
    assert_holds(path, stored)
    assert {name.partition(".")[0] for name in stored} >= {"signals", "cloning"}
    assert "other parts" not in capsys.readouterr().out
    for name, column in before.items():
        np.testing.assert_array_equal(np.load(replay)[name], column)


def test_parts_may_come_and_go_around_the_actor(local, capsys):
    game = many(Quiz, branches=1)
    env, cloning = (
        local(lambda seed: DrivenGame(game, seed)),
        {"demo_path": str(record(game, "d", 50))},
    )
    (first,) = tiltyard.train(
        small(behavioral_cloning=cloning), env=env, run_id="a"
    ).behaviors.values()
    shutil.rmtree("d")
    tiltyard.train(
        small(behavioral_cloning=cloning), env=env, run_id="a", resume=True, inference=True
    )
    capsys.readouterr()

    config = small(20, reward_signals={"extrinsic": {}, "rnd": {}})
    (second,) = tiltyard.train(config, env=env, run_id="b", initialize_from="a").behaviors.values()
    said = "".join(capsys.readouterr())
    assert "starts untrained: networks.critic.heads.rnd, signals.rnd." in said
    assert "is not used: cloning." in said
    before, after = (safetensors.numpy.load_file(each.checkpoint) for each in (first, second))
    for name in before.keys() & after.keys():
        np.testing.assert_array_equal(after[name], before[name])
