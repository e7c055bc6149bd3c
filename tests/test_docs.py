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


def test_the_configuration_examples_load_and_the_defaults_are_the_defaults(caplog):
    loaded = []
    for example in blocks("configuration.md", "yaml"):
        Path("c.yaml").write_text(example, encoding="utf-8")
        loaded.append(load("c.yaml", {}))
    assert loaded[0].behaviors["My Behavior"].model_dump() == BehaviorSettings().model_dump()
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
    assert list(loaded[1].environment_parameters) == ["gravity", "mass", "wall_height"]
