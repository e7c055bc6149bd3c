import subprocess
from pathlib import Path

import pytest
import yaml

from tiltyard import TiltyardError
from tiltyard.config.flags import FLAGS
from tiltyard.config.load import dump, load
from tiltyard.config.run import RunOptions
from tiltyard.games import CONFIGS

from support import SHARED, SUPPORT, needs_shared

CLEAN = """\
behaviors:
  Ball:
    trainer_type: ppo
    max_steps: 500000
    hyperparameters:
      learning_rate: 0.0003
    network_settings:
      normalize: true
env_settings:
  seed: 1
"""


def read(text, encoding="utf-8", **flags):
    Path("c.yaml").write_bytes(text.encode(encoding))
    return load("c.yaml", flags)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("behaviors", "\ufeff# café\n---\nbehaviors"),
        ("500000", "5.0e5"),
        ("500000", "5E+5"),
        ("500000", "500_000"),
        ("500000", "500000.0"),
        ("500000", "'500000'  # steps"),
        ("0.0003", "3e-4"),
        ("true", "True"),
        ("true", "yes"),
        ("env_settings", "engine_settings:\nenv_settings"),
        ("    max_steps", "    framework: pytorch\n    reward_signals:\n    max_steps"),
        ("    trainer_type: ppo", "    <<: {trainer_type: ppo, max_steps: 7}"),
    ],
)
def test_a_file_as_people_type_it_equals_the_clean_one(old, new):
    assert read(CLEAN.replace(old, new)) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("type: ppo", "type:\xa0ppo", "line 3: .*no-break space"),
        ("normalize:", "normalize\xa0:", "line 8: .*no-break space"),
        ("    trainer_type", "    // mine\n    trainer_type", "line 3: .*comment begins with #"),
        ("Ball", "Ball\x1b", r"control character U\+001B, after 17 characters"),
    ],
)
def test_a_character_that_is_hard_to_see_is_named(old, new, message):
    with pytest.raises(TiltyardError, match=message):
        read(CLEAN.replace(old, new))


def test_notepads_unicode_is_read_and_its_ansi_is_named():
    assert read(CLEAN, "utf-16") == read(CLEAN)
    with pytest.raises(TiltyardError, match="not UTF-8"):
        read("# café\n" + CLEAN, "cp1252")


def test_text_stays_text():
    options = read(
        "checkpoint_settings: {run_id: 1.10}\nbehaviors: {123: }\n"
        "env_settings:\n  env_path: C:\\new\\Game.exe\n  env_args: [--level, 007, no]"
    )
    assert (options.checkpoint_settings.run_id, list(options.behaviors)) == ("1.10", ["123"])
    assert options.env_settings.env_path == r"C:\new\Game.exe"
    assert options.env_settings.env_args == ("--level", "007", "no")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning_rate", "learnin_rate", "line 6: .*'learnin_rate'. Did you mean 'learning_rate'"),
        ("behaviors", "behaviours", "line 1: .*Did you mean 'behaviors'"),
        ("max_steps", "zzz", "line 4: .*nearest valid key"),
        ("max_steps", "batch_size", "line 4: .*belongs under 'hyperparameters'"),
        ("behaviors:\n  Ball", "Ball", "line 1: 'Ball' belongs under `behaviors:`"),
        ("0.0003", "0,0003", "line 6: 'learning_rate' should be a valid number, but is '0,0003'"),
        ("0.0003", ".nan", "line 6: 'learning_rate'"),
        ("500000", "-5", "line 4: 'max_steps' should be greater than or equal to 1"),
        ("500000", "1e999", "line 4: 'max_steps'"),
        ("ppo", "pop", "line 3: 'trainer_type' should be 'ppo', 'sac', 'poca' or 'auto'"),
        ("learning_rate: ", "learning_rate:", "line 5: .*space after each colon"),
        ("    max_steps", "\tmax_steps", "line 4: .*not tabs"),
        ("max_steps: ", "max_steps:\xa0", "line 4: .*no-break space"),
        ("    ", "\xa0" * 4, "line 3: .*no-break space"),
        ("behaviors", "```yaml\nbehaviors", "line 1: .*Remove the ```"),
        ("max_steps:", "max_steps", "line 4: .*key: value"),
        ("seed: 1", 'env_path: "C:\\Users"', "line 10: .*Windows path"),
        (
            "max_steps: 500000",
            "reward_signals: {gail: }",
            "line 4: 'gail' needs the key 'demo_path'",
        ),
        (
            "max_steps: 500000",
            "reward_signals: {extrinsik: }",
            "line 4: .*Did you mean 'extrinsic'",
        ),
        ("normalize: true", "memory: {sequence_length: 2000}", "line 2: sequence_length"),
        ("seed: 1", "seed: !!python/object/apply:os.getpid []", "line 10: 'seed'"),
    ],
)
def test_a_fault_is_given_with_its_file_and_line(old, new, message):
    with pytest.raises(TiltyardError, match=rf"^c\.yaml, {message}"):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mass: {sampler_type: uniform, sampler_parameters: {min_value: 3}}", "exceeds max_value"),
        ("mass: {sampler_type: uniform, sampler_parameters: {min: 3}}", "unknown key 'min'"),
        ("mass: {sampler_type: uniform}", "needs the key 'sampler_parameters'"),
        ("mass: heavy", "'mass' should be a valid number"),
        ("mass: {curiculum: []}", "Did you mean 'curriculum'"),
        ("mass: {curriculum: [{name: a, value: 1}, {name: b, value: 2}]}", "'a' needs completion"),
        ("größe: 1", "ASCII"),
        (
            "m: {curriculum: [{name: a, value: 1, completion_criteria: {behavior: Bal}},"
            " {name: b, value: 2}]}",
            "'Bal', but `behaviors` has 'Ball'",
        ),
    ],
)
def test_faults_in_parameters(text, message):
    with pytest.raises(TiltyardError, match=message):
        read(f"{CLEAN}environment_parameters:\n  {text}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 300_000, "larger than"),
        ("a: " + "[" * 5000 + "]" * 5000, "32 levels"),
        ("a: &a [*a]", "32 levels"),
        (
            "".join(f"k{i}: &k{i} [{(f'*k{i - 1},' if i else 'x,') * 9}]\n" for i in range(12)),
            "alias",
        ),
        ("- a list", "not a configuration"),
    ],
    ids=["size", "depth", "loop", "aliases", "list"],
)
def test_input_past_the_limits_is_refused(text, message):
    with pytest.raises(TiltyardError, match=message):
        read(text)


def test_an_unknown_key_that_mlagents_ignores_is_a_warning(caplog):
    assert (
        not read(CLEAN.replace("normalize", "normalise"))
        .behaviors["Ball"]
        .network_settings.normalize
    )
    (warning,) = caplog.messages
    assert (
        warning == "c.yaml, line 8: ignoring the unknown key 'normalise'. Did you mean 'normalize'?"
    )


def test_of_a_key_given_twice_the_later_counts_with_a_warning(caplog):
    assert read(CLEAN + "  seed: 2").env_settings.seed == 2
    assert caplog.messages == ["c.yaml, line 11: 'seed' is given twice. This later one counts."]


def test_behaviors_inherit_the_expanded_defaults():
    options = read(
        """
        default_settings:
          hyperparameters: {batch_size: 7, beta: 0.5, learning_rate_schedule: constant}
        behaviors:
          A:
            hyperparameters: {learning_rate_schedule: linear}
            reward_signals: {curiosity: }
          B: {trainer_type: sac}
        """
    )
    a, b = (options.settings_for(name).hyperparameters for name in "AB")
    assert (a.batch_size, a.learning_rate_schedule, a.beta_schedule) == (7, "linear", "constant")
    assert list(options.behaviors["A"].reward_signals.active) == ["extrinsic", "curiosity"]
    assert (b.batch_size, b.buffer_size) == (7, 50000)
    assert options.settings_for("Unlisted") == options.default_settings


def test_a_flag_beats_the_file_and_is_named_when_wrong():
    assert read(CLEAN, seed="5", num_envs=None).env_settings.seed == 5
    assert read(CLEAN, deterministic=True).behaviors["Ball"].network_settings.deterministic
    assert load(None, {"deterministic": True}).settings_for("Any").network_settings.deterministic
    with pytest.raises(TiltyardError, match=r"^--num-envs: 'num_envs' should be"):
        read(CLEAN, num_envs="0")
    with pytest.raises(TiltyardError, match="Did you mean 'run_id'"):
        read(CLEAN, runid="a")


def test_every_run_option_has_a_flag():
    sections = ["env_settings", "engine_settings", "checkpoint_settings", "torch_settings"]
    keys = {
        (s, key) for s in sections for key in RunOptions.model_fields[s].annotation.model_fields
    }
    assert keys == {
        (flag.section, flag.key or name) for name, flag in FLAGS.items() if flag.section in sections
    }


@pytest.mark.parametrize(
    ("written", "typed", "resumes"),
    [
        ({"resume": True, "initialize_from": "a"}, {}, True),
        ({"initialize_from": "a"}, {"resume": True}, True),
        ({}, {"resume": True, "initialize_from": "a"}, True),
        ({"resume": True}, {"initialize_from": "a"}, False),
    ],
)
def test_resume_wins_unless_only_initialize_from_was_typed(written, typed, resumes):
    run = load({"checkpoint_settings": written}, typed).checkpoint_settings
    assert (run.resume, run.initialize_from) == (resumes, None if resumes else "a")


def test_a_built_in_game_brings_its_configuration_unless_given_one():
    assert load(None, {"env": "ball"}, CONFIGS).behaviors["Ball"].network_settings.normalize
    assert not load({"default_settings": {}}, {"env": "ball"}, CONFIGS).behaviors


def test_a_flag_for_all_behaviors_reaches_empty_default_settings():
    config = {"default_settings": {}, "behaviors": {"Listed": {}}}
    unlisted = load(config, {"max_steps": 7, "trainer": "sac"}).settings_for("Unlisted")
    assert (unlisted.max_steps, unlisted.trainer_type) == (7, "sac")


def test_force_is_ignored_in_a_saved_file_from_which_sections_were_deleted():
    saved = yaml.safe_load(dump(load(None, {})))
    saved["checkpoint_settings"]["force"] = True
    del saved["env_settings"], saved["engine_settings"]
    assert not load(saved, {}).checkpoint_settings.force
    del saved["debug"]  # which only a saved file is likely to have
    assert load(saved, {}).checkpoint_settings.force


def real_files():
    configs = (SHARED / "corpus/configs").glob("[uw]*.yaml")
    return sorted([*configs, *(SHARED / "corpus/runs").glob("*/configuration.yaml")])


@needs_shared
def test_real_configurations_load_and_survive_being_written():
    assert len(real_files()) > 35
    for path in real_files():
        options = load(path, {})
        assert read(dump(options)) == options, path


@needs_shared
def test_a_real_merge_conflict_is_pointed_at():
    with pytest.raises(TiltyardError, match="line 47"):
        load(SHARED / "corpus/configs/broken_pacman.yaml", {})


@needs_shared
def test_mlagents_reads_what_we_write_as_it_reads_the_original(peer_python):
    pairs = []
    for i, path in enumerate(real_files()):
        Path(f"{i}.yaml").write_text(dump(load(path, {})))
        pairs += [path, f"{i}.yaml"]
    script = SUPPORT / "compare_in_mlagents.py"
    done = subprocess.run(
        [peer_python, script, *pairs], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
