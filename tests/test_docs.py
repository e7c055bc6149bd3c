"""The manual's examples run, and say what the code does."""

import re
import textwrap
from pathlib import Path

import yaml

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.load import load

from support import ROOT

PAGES = ["python", "sensors", "adapters", "demonstrations"]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_python_examples_run():
    names = {}
    for example in (e for page in PAGES for e in blocks(f"{page}.md", "python")):
        exec(example, names)
    assert names["ball"].model.is_file()
    assert names["properties"].values == {"difficulty": 0.5}


def test_the_configuration_examples_load_and_mean_what_the_manual_says(caplog):
    loaded = []
    for example in blocks("configuration.md", "yaml"):
        Path("c.yaml").write_text(example, encoding="utf-8")
        loaded.append(load("c.yaml", {}))
    one, several, sampled, lessons = loaded
    walker, goalie = one.behaviors["Walker"], several.behaviors["Goalie"]
    assert (walker.trainer_type, walker.hyperparameters.learning_rate) == ("ppo", 2e-4)
    assert goalie.max_steps == several.settings_for("Striker").max_steps == 1_000_000
    assert (goalie.network_settings.normalize, goalie.network_settings.hidden_units) == (True, 64)
    assert list(sampled.environment_parameters) == ["gravity", "mass"]
    low, high = lessons.environment_parameters["wall_height"].curriculum
    assert (low.completion_criteria.measure, high.completion_criteria) == ("reward", None)
    for example in blocks("evaluation.md", "yaml") + blocks("tuning.md", "yaml"):
        Path("c.yaml").write_text(example, encoding="utf-8")
        assert load("c.yaml", {}) != load(None, {})
    for example in blocks("algorithms.md", "yaml") + blocks("extending.md", "yaml"):
        Path("c.yaml").write_text("default_settings:\n" + textwrap.indent(example, "  "))
        assert load("c.yaml", {}).default_settings != BehaviorSettings()
    plain, *others = (yaml.safe_load(example) for example in blocks("auto.md", "yaml"))
    (shortest,) = load(plain, {}).behaviors.values()
    assert load({"default_settings": others[0]}, {}).default_settings == shortest
    assert not caplog.messages  # of unknown keys
