"""A run remembers itself, and a new launch takes nothing from it that has no replacement."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import tiltyard
from tiltyard import TiltyardError
from tiltyard.checkpoints import checkpoint, folder
from tiltyard.config.load import load
from tiltyard.core import files
from tiltyard.training.launch import launch_options

from support import command, scalars, small, snapshot, write
from support.habits import HERE

RUN, PAIR = Path("results/ppo"), f"{HERE}:pair"


def curriculum(**criteria):
    criteria = {"behavior": "A", "threshold": 1000} | criteria
    plan = [{"name": "x", "value": 0, "completion_criteria": criteria}, {"name": "y", "value": 1}]
    return {"environment_parameters": {"level": {"curriculum": plan}}}


def recorded(path=RUN / "configuration.yaml"):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def test_resume_needs_nothing_else(capsys):
    signals = {"extrinsic": {"gamma": 0.9}}
    config = small(200, keep_checkpoints=0, checkpoint_interval=20, reward_signals=signals)
    config |= curriculum()
    tiltyard.train(config, env=PAIR, seed=3, trainer="poca")
    first, saves = recorded(), set(RUN.glob("A/A-[0-9]*"))
    capsys.readouterr()
    assert tiltyard.train(resume=True, max_steps=300).behaviors["A"].steps == 301
    assert "apply:\n  default_settings.max_steps: 200 -> 300\n[" in capsys.readouterr().out
    assert saves < set(RUN.glob("A/A-[0-9]*"))
    assert recorded(RUN / "run_logs/configuration-1.yaml") == first
    first["default_settings"]["max_steps"] = 300
    assert recorded() == first


@pytest.fixture
def resumed():
    """Call it with what is given again, for the options of a run that had all of these."""
    signals = {"extrinsic": {"gamma": 0.9}, "curiosity": {}}
    behavior = {"keep_checkpoints": 0, "self_play": {}, "reward_signals": signals}
    config = {"behaviors": {"A": behavior}} | curriculum()
    flags = {"env": "Game", "num_envs": 4, "force": True, "stop_after": "1h", "seed": 5}
    folder.RunFolder(load(config, flags | {"ray_address": "auto"})).begin()
    return lambda config=None, **flags: launch_options(config, flags | {"resume": True}, "auto")


def test_what_was_meant_for_one_launch_is_not_resumed(resumed):
    options = resumed()
    run, env = options.checkpoint_settings, options.env_settings
    assert (run.force, run.stop_after, env.ray_address) == (False, None, None)
    assert (env.env_path, env.num_envs, env.seed) == ("Game", 4, 5)
    assert options.behaviors["A"].trainer_type == "ppo"
    assert resumed(env="").env_settings.num_envs == 1


def test_a_part_of_a_configuration_changes_only_what_it_names(resumed):
    before, after = resumed(), resumed({"behaviors": {"A": {"max_steps": 7}}})
    assert after.behaviors["A"] == before.behaviors["A"].model_copy(update={"max_steps": 7})
    assert after.environment_parameters == before.environment_parameters


def test_a_whole_configuration_turns_off_the_parts_that_it_lacks(resumed):
    whole = {"trainer_type": "sac", "reward_signals": {"extrinsic": {"strength": 2}}}
    options = resumed({"behaviors": {"A": whole}})
    behavior = options.behaviors["A"]
    assert (behavior.self_play, options.environment_parameters) == (None, None)
    assert list(behavior.reward_signals.active) == ["extrinsic"]
    assert (behavior.keep_checkpoints, behavior.reward_signals.extrinsic.gamma) == (0, 0.9)
    assert behavior.hyperparameters.batch_size == 128


def test_a_seed_that_was_drawn_is_drawn_again():
    tiltyard.train(small(20), env=PAIR)
    assert recorded()["env_settings"]["seed"] >= 0
    assert launch_options(None, {"resume": True}, "auto").env_settings.seed == -1


def test_a_moved_run_resumes_where_it_is():
    tiltyard.train(small(20), env=PAIR)
    shutil.move(RUN, "elsewhere")
    assert (
        tiltyard.train(resume=True, results_dir=".", run_id="elsewhere").behaviors["A"].steps == 21
    )
    assert not RUN.exists()


def test_damaged_settings_are_not_taken_for_the_defaults():
    tiltyard.train(small(20), env=PAIR)
    with (RUN / "configuration.yaml").open("a") as file:
        file.write("behaviors: [")
    with pytest.raises(TiltyardError, match=r"(?s)configuration\.yaml.*give the configuration"):
        tiltyard.train(resume=True)
    assert tiltyard.train(small(40), env=PAIR, resume=True).behaviors["A"].steps == 41


def test_a_resume_that_takes_no_step_changes_nothing():
    first = tiltyard.train(small(100), env=PAIR).behaviors["A"]
    before, unjudged = snapshot(RUN), replace(first, verdict=None)
    assert tiltyard.train(resume=True, keep_checkpoints=1).behaviors["A"] == unjudged
    tiltyard.train(resume=True, max_steps=500, stop_after="0.001s")
    assert snapshot(RUN) == before


@pytest.mark.parametrize("header", ["", "# Tiltyard 0.1.0, run folder format 1\n"])
@pytest.mark.parametrize("switch", ["force", "resume"])
def test_a_stored_switch_does_not_act_again(switch, header):
    tiltyard.train(small(20), env=PAIR, force=True)
    saved = recorded()
    assert not saved["checkpoint_settings"]["force"]
    saved["checkpoint_settings"][switch] = True  # as earlier releases and ML-Agents wrote it
    Path("copy.yaml").write_text(header + yaml.safe_dump(saved))
    with pytest.raises(TiltyardError, match="already exists"):
        tiltyard.train("copy.yaml")
    assert getattr(load({"checkpoint_settings": {switch: True}}, {}).checkpoint_settings, switch)


@pytest.mark.faults
def test_a_forced_run_that_dies_before_its_first_save_leaves_the_earlier_run():
    tiltyard.train(small(100), env=PAIR)
    before, curves = snapshot(RUN), scalars(RUN / "A")
    config = write(small(10**6, summary_freq=50) | {"environment_parameters": {"kill": 600}})
    assert "Step: 300" in command("train", config, "--env", PAIR, "--force").stdout
    assert before.items() <= snapshot(RUN).items()
    assert tiltyard.train(resume=True, max_steps=110).behaviors["A"].steps == 111
    assert scalars(RUN / "A") == curves
    assert not list(RUN.glob("run_logs/*/"))


class Killed(BaseException):
    pass


def test_a_replacement_cut_at_any_point_leaves_one_whole_run(monkeypatch):
    tiltyard.train(small(100), env=PAIR, run_id="earlier")
    config = small(10**6, summary_freq=7) | {"behaviors": {"A": {"checkpoint_interval": 10}}}
    outcomes, move, remove = [], files.move, files.remove
    for allowed in range(0, 48, 2):
        shutil.rmtree(RUN, ignore_errors=True)
        shutil.copytree("results/earlier", RUN)
        changes = iter(range(allowed))

        def dying(change, changes=changes):
            def attempt(*paths):
                if next(changes, None) is None:
                    raise Killed
                change(*paths)

            return attempt

        with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
            patch.setattr(files, "move", dying(move))
            patch.setattr(files, "remove", dying(remove))
            tiltyard.train(config, env=PAIR, force=True, max_steps=12)
            raise Killed
        options = launch_options(None, {"resume": True}, "auto")
        with folder.RunFolder(options).claimed():
            newest = [checkpoint.read(folder.newest_first(RUN / name)[0]) for name in "AB"]
        outcomes.append(options.default_settings.max_steps)
        assert [stored.settings.max_steps for stored in newest] == [outcomes[-1]] * 2
        assert len(list(RUN.glob("[AB].onnx"))) == 2
    assert outcomes == sorted(outcomes, reverse=True)
    assert set(outcomes) == {100, 12}


def test_a_best_model_that_was_scored_another_way_is_kept():
    first = tiltyard.train(small(200), env=PAIR).behaviors["A"]
    model = first.best_model.read_bytes()
    tiltyard.train(resume=True, max_steps=600, eval_every=300, eval_episodes=2)
    assert first.best_model.read_bytes() != model
    assert (RUN / f"A/A-best-{first.best_step}.onnx").read_bytes() == model
    assert checkpoint.read(RUN / f"A/A-best-{first.best_step}.safetensors").step == first.best_step


def test_a_failed_start_of_mlagents_is_no_run():
    files.write(RUN / "configuration.yaml", b"behaviors: {}")
    files.write(RUN / "run_logs/training_status.json", b'{"metadata": {}}')
    files.write(RUN / "run_logs/timers.json", b"{}")
    assert tiltyard.train(small(20), env=PAIR).behaviors["A"].steps == 21


def test_of_the_checkpoints_of_mlagents_those_of_its_last_run_come_first():
    for name in ("A-900.pt", "A-50.pt", "A-100.pt", "checkpoint.pt"):
        files.write(RUN / "A" / name, b"")
    listed = [{"auxillary_file_paths": [f"results\\ppo\\A\\A-{step}.pt"]} for step in (50, 100)]
    files.write(RUN / "run_logs/training_status.json", json.dumps({"A": listed}).encode())
    names = [path.name for path in folder.newest_first(RUN / "A")]
    assert names == ["checkpoint.pt", "A-100.pt", "A-50.pt", "A-900.pt"]


def test_a_behavior_that_leaves_does_not_hold_the_run_up(capsys):
    config = small(200) | curriculum(behavior="Extra")
    result = tiltyard.train(config, env=f"{HERE}:one_behavior_leaves")
    assert (result.ended_by, result.behaviors["Extra"].model.exists()) == ("max_steps", True)
    said = capsys.readouterr().out
    assert "'Extra' has left the scene at step 5" in said
    assert "Lesson 'x' of 'level' cannot end: it waits for 'Extra', which has left" in said


def test_a_team_that_leaves_passes_its_turn_on():
    result = tiltyard.train(small(200, self_play={}), env=f"{HERE}:first_team_leaves")
    assert (result.ended_by, result.behaviors["Ticket"].steps) == ("max_steps", 201)


@pytest.mark.parametrize(
    ("criteria", "reason"),
    [
        ({"behavior": "a"}, "it waits for 'a', and the game has only 'A', 'B'"),
        ({"measure": "progress", "threshold": 1, "min_lesson_length": 99}, "a progress of 1"),
        ({"measure": "group_reward", "threshold": 0.5}, "'A' has earned none"),
        ({"min_lesson_length": 99}, "it needs 99 episodes, and 'A' has ended 10"),
    ],
)
def test_a_lesson_that_cannot_end_is_named(capsys, criteria, reason):
    tiltyard.train(small(20) | curriculum(**criteria), env=PAIR)
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "cannot end" in line]
    assert reason in line
