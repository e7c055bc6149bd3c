"""Configurations of earlier releases, and the other ways in which ML-Agents is extended."""

import json
import sys
from pathlib import Path

import pytest
from score_games import record

import tiltyard
from tiltyard import TiltyardError
from tiltyard.cli.main import main, mlagents_run_experiment
from tiltyard.config.load import load
from tiltyard.game import Behavior
from tiltyard.game.driven import DrivenGame

from support import SHARED, needs_shared, small
from support.games import Quiz

OLD = """\
default:
    trainer: ppo
    batch_size: 64
    beta: 1e-2
    max_steps: 5.0e4
    memory_size: 32
    use_recurrent: false
    reward_signals:
        extrinsic: {gamma: 0.9}
Maze:
    use_recurrent: true
    reward_signals:
        curiosity: {encoding_size: 8}
    self_play: {play_against_current_self_ratio: 0.1}
Twin: Maze
Soft:
    trainer: sac
    train_interval: 10
    num_update: 2
"""
LESSONS = {
    "measure": "progress",
    "thresholds": [0.1, 0.5],
    "parameters": {"wall": [1, 2, 3], "mass": [1, 1, 2]},
}
SAMPLERS = "resampling-interval: 5\nmass: {sampler-type: multirange_uniform, intervals: [[1, 2]]}"


def files(**texts):
    for name, text in texts.items():
        Path(name).write_text(text if isinstance(text, str) else json.dumps(text))


def test_the_flat_form_is_merged_shallowly():
    files(old=OLD)
    options = load("old", {})
    maze, soft, other = map(options.settings_for, ["Maze", "Soft", "Unlisted"])
    assert (maze.max_steps, maze.hyperparameters.beta, maze.network_settings.memory_size) == (
        50_000,
        0.01,
        32,
    )
    assert (
        maze.reward_signals.extrinsic.strength,
        maze.reward_signals.curiosity.network_settings.hidden_units,
    ) == (0, 8)
    assert (maze.self_play.swap_steps, maze.self_play.play_against_latest_model_ratio) == (
        20_000,
        0.1,
    )
    assert options.behaviors["Twin"] == maze
    assert (
        soft.trainer_type,
        soft.hyperparameters.steps_per_update,
        soft.hyperparameters.batch_size,
    ) == ("sac", 5, 64)
    assert (other.network_settings.memory, other.reward_signals.extrinsic.gamma) == (None, 0.9)


def test_the_switches_of_2018_become_reward_signals():
    flat = {"trainer": "ppo", "gamma": 0.8, "use_curiosity": True, "curiosity_strength": 0.5}
    signals = load({"default": flat}, {}).default_settings.reward_signals
    assert (signals.extrinsic.gamma, signals.curiosity.gamma, signals.curiosity.strength) == (
        0.8,
        0.8,
        0.5,
    )


def test_separate_files_a_folder_and_the_inline_form_give_the_same_parameters():
    Path("folder").mkdir()
    files(old=OLD, lessons={"Maze": LESSONS}, samplers=SAMPLERS, **{"folder/Maze.json": LESSONS})
    drawn = {"mass": {"sampler-type": "multirange_uniform", "intervals": [[1, 2]]}}
    inline = {"behaviors": {"Maze": {"curriculum": LESSONS}}, "parameter_randomization": drawn}
    parameters = load(inline, {}).environment_parameters
    for curriculum in ("lessons", "folder"):
        assert (
            load("old", {"curriculum": curriculum, "sampler": "samplers"}).environment_parameters
            == parameters
        )
    first, second, last = parameters["wall"].curriculum
    assert [lesson.value.sampler_parameters.value for lesson in (first, second, last)] == [1, 2, 3]
    assert (second.completion_criteria.threshold, second.completion_criteria.behavior) == (
        0.5,
        "Maze",
    )
    assert parameters["mass"].curriculum[0].value.sampler_type == "multirangeuniform"
    options = load(
        "old",
        {
            "curriculum": "lessons",
            "lesson": "1",
            "save_freq": "7",
            "keep_checkpoints": 9,
            "cpu": True,
        },
    )
    assert options.environment_parameters["wall"].curriculum == (second, last)
    assert {
        (s.checkpoint_interval, s.keep_checkpoints)
        for s in map(options.settings_for, ["Soft", "Any"])
    } == {(7, 9)}
    assert options.torch_settings.device == "cpu"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch_size: 64", "batch_size: many", "old, line 3: 'batch_size' should be"),
        ("Twin: Maze", "Twin: Twin", "old, line 15: 'Twin' stands for 'Twin'"),
        ("train_interval: 10", "batch_size: many", "old, line 18: 'batch_size' should be"),
        ("num_update: 2", "num_update: [2]", "line 19: 'num_update' should be a number"),
        ("Twin: Maze", "Twin: [Maze]", "line 15: 'Twin' should be a section"),
    ],
)
def test_a_fault_in_an_old_file_has_its_line(old, new, message):
    files(old=OLD.replace(old, new))
    with pytest.raises(TiltyardError, match=message):
        load("old", {})


UNUSED = """\
default:
    trainer: {default}
    max_steps: 20
Ball:
    trainer: {ball}
Pupil:
    trainer: {pupil}
"""


@pytest.mark.parametrize(
    ("default", "pupil"), [("ppo", "imitation"), ("ppo", "online_bc"), ("offline_bc", "offline_bc")]
)
def test_an_unsupported_trainer_that_the_game_does_not_use_is_a_warning(capsys, default, pupil):
    files(old=UNUSED.format(default=default, ball="ppo", pupil=pupil))
    assert tiltyard.train("old", env="ball").behaviors["Ball"].model.is_file()
    warning = f"[WARNING] The trainer of 'Pupil' is not supported: {pupil} (old, line 7)."
    assert warning in capsys.readouterr().out


def test_an_unsupported_trainer_that_the_game_uses_is_an_error_also_after_an_upgrade():
    files(old=UNUSED.format(default="ppo", ball="imitation", pupil="ppo"))
    assert main(["upgrade", "old", "--output", "new"]) == 0
    for config in ("old", "new"):
        with pytest.raises(TiltyardError, match=r"behavior 'Ball'.*imitation \(old, line 5\)"):
            tiltyard.train(config, env="ball")
    assert not Path("results").exists()
    assert tiltyard.train("old", env="ball", trainer="ppo").behaviors["Ball"].model.is_file()


def test_a_file_with_no_supported_trainer_is_refused_at_once():
    files(old=UNUSED.format(default="offline_bc", ball="imitation", pupil="imitation"))
    with pytest.raises(TiltyardError, match=r"offline_bc \(old, line 2\).*behavioral_cloning"):
        load("old", {})


def test_upgrade_writes_the_same_settings_and_replaces_nothing(capsys):
    files(old=OLD, lessons={"Maze": LESSONS})
    assert main(["upgrade", "old", "--curriculum", "lessons", "--output", "new"]) == 0
    assert load("new", {"seed": 1}) == load("old", {"curriculum": "lessons", "seed": 1})
    assert "  max_steps: 5.0e4\n" in Path("new").read_text()
    assert main(["upgrade", "old", "--output", "old"]) == 1
    assert Path("old").read_text() == OLD
    capsys.readouterr()
    assert main(["upgrade", "new"]) == 0
    assert capsys.readouterr().out == Path("new").read_text()


def test_run_experiment_and_a_statistics_plug_in(monkeypatch, capsys):
    Path("my-1.0.dist-info").mkdir()
    entries = "[mlagents.stats_writer]\nmine = my_writer:make\nbroken = my_writer:absent"
    plug_in = """if True:
        from mlagents.trainers.settings import RunOptions
        from mlagents.trainers.stats import StatsWriter
        calls = []
        class Writer(StatsWriter):
            def write_stats(self, category, values, step): calls.append((category, step, values))
            def add_property(self, category, kind, value):
                calls.append((kind.name, value["max_steps"]))
        class Failing(StatsWriter):
            def write_stats(self, *arguments): 1 / 0
        def make(options: RunOptions):
            calls.append(options.checkpoint_settings.run_id)
            return [Failing(), Writer()]
    """
    run = small() | {"env_settings": {"env_path": "echo"}, "checkpoint_settings": {"run_id": "x"}}
    files(**{"my-1.0.dist-info/entry_points.txt": entries, "my-1.0.dist-info/METADATA": "Name: my"})
    files(**{"my_writer.py": plug_in, "run.json": json.dumps(run, indent="\t")})
    monkeypatch.syspath_prepend(Path.cwd())
    assert mlagents_run_experiment(["run.json"]) == 0
    run_id, introduced, (behavior, step, values), _ = sys.modules["my_writer"].calls
    assert (run_id, introduced, behavior, step) == ("x", ("HYPERPARAMETERS", 600), "Echo", 300)
    rewards, said = values["Environment/Cumulative Reward"], capsys.readouterr().out
    assert f"Mean Reward: {rewards.mean:.3f}. Std of Reward: {rewards.std:.3f}" in said
    assert (rewards.num, values["Environment/Episode Length"].num) == (304, 304)
    assert "Skipping the statistics plug-in 'broken'" in said
    assert said.count("Dropping the statistics writer Failing") == 1


@needs_shared
def test_every_real_file_can_be_checked_and_only_the_broken_one_fails(capsys):
    kinds = {}
    for path in sorted(SHARED.glob("corpus/**/*.*")):
        if path.suffix in (".yaml", ".demo", ".onnx"):
            status, found = (
                main(["check", str(path), "--json"]),
                json.loads(capsys.readouterr().out),
            )
            assert (status, found["usable"]) == (
                (1, False) if "broken" in path.name else (0, True)
            ), found
            kinds[path.name] = found
    assert "line 47" in kinds["broken_pacman.yaml"]["error"]
    assert kinds["vehicle_unfinished_header.demo"]["records"] == 1167
    assert "no demonstration at" in kinds["upstream_imitation_Crawler.yaml"]["warnings"][0]
    assert [kinds["Hallway.onnx"][key] for key in ("observations", "memory_size")] == [
        [[105], [3]],
        128,
    ]
    assert kinds["old_upstream_curriculum_wall_jump.yaml"]["lessons"]["small_wall_height"] == 4


@needs_shared
@pytest.mark.lengthy
@pytest.mark.parametrize(
    "path",
    sorted(SHARED.glob("corpus/configs/[!b]*.yaml")),
    ids=lambda p: p.stem,
)
def test_each_real_configuration_trains(local, path):
    """Its first behaviors, with smaller sizes, so that an update comes soon and compiles seldom."""
    config = load(path, {}).model_dump(
        include={"behaviors", "default_settings", "environment_parameters"}
    )
    behaviors = config["behaviors"] or {
        "Any": config["default_settings"] or load(small(), {}).default_settings.model_dump()
    }
    names = list(behaviors)[:2]

    def game(academy):
        for team in (0, 1):
            quiz = Quiz(continuous=1)
            quiz.set_behavior(
                Behavior(names[team % len(names)], observations=2, continuous=1, team=team)
            )
            academy.add(quiz)

    for name in names:
        behavior = behaviors[name]
        behavior |= {"max_steps": 100, "init_path": None}
        soon = {"batch_size": 8, "buffer_size": 16, "buffer_init_steps": 0, "steps_per_update": 2}
        behavior["hyperparameters"] |= {
            k: v for k, v in soon.items() if k in behavior["hyperparameters"]
        }
        for part in [behavior, *behavior["reward_signals"].values()]:
            network = part["network_settings"]
            network |= {"hidden_units": 4, "num_layers": 1, "normalize": False}
            network["memory"] = network["memory"] and {"sequence_length": 2, "memory_size": 2}
        for part in filter(
            None, [behavior["reward_signals"].get("gail"), behavior["behavioral_cloning"]]
        ):
            part["demo_path"] = str(record(game, "demos", 20))
    config |= {"behaviors": behaviors, "default_settings": config["default_settings"] or {}}
    result = tiltyard.train(config, env=local(lambda seed: DrivenGame(game, seed)))
    assert all(
        result.behaviors[name].steps > 100 and result.behaviors[name].model for name in names
    )
