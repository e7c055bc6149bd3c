"""The manual's examples run, and say what the code does."""

import re
import textwrap
from pathlib import Path

import pytest
import yaml

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.config.load import load

from support import ROOT, command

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


@pytest.mark.lengthy
@pytest.mark.learning
def test_the_ten_lines_of_the_readme_train_score_and_call_a_policy(capsys):
    (example,) = blocks("../README.md", "python")
    assert len(example.splitlines()) == 10
    exec(example, {})
    *_, score, action = capsys.readouterr().out.splitlines()
    assert float(score) > 300  # by chance: 22
    assert action in ("0", "1")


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
    plain, duel, *others = (yaml.safe_load(example) for example in blocks("auto.md", "yaml"))
    assert load(duel, {}).default_settings.self_play.window == 20
    (shortest,) = load(plain, {}).behaviors.values()
    assert load({"default_settings": others[0]}, {}).default_settings == shortest
    assert not caplog.messages  # of unknown keys


def prose(page):
    """The page without its blocks of code, in which `#` starts no heading."""
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """Those that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link inside the repository, as its file and its anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file if file else page), anchor


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in pages
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(ROOT / "README.md")}
    assert not set((ROOT / "docs").glob("*.md")) - listed


@pytest.mark.lengthy
@pytest.mark.learning
def test_the_week_with_a_changing_game_keeps_the_agent():
    text = (ROOT / "docs/week.md").read_text(encoding="utf-8")
    game, said = Path("catch.py"), []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        lines = block.splitlines(keepends=True)
        if language == "python":
            game.write_text(block)
        elif language == "diff":
            old, new = ("".join(x[1:] for x in lines if x[0] != other) for other in "+-")
            assert old in game.read_text()
            game.write_text(game.read_text().replace(old, new))
        else:
            for line in lines:
                done = command(*line.split()[1:], "--seed", 1)
                assert done.returncode == 0, done.stderr
                said.append(done.stdout)
    _, monday, tuesday, wednesday, _, thursday, friday = said
    assert all("has solved the game" in day for day in (monday, tuesday, wednesday))
    assert "The rewards of 'Catch' have changed" in tuesday
    assert "moving -0." in tuesday
    assert float(re.search(r"Mean Reward: (-?\d+\.\d+)", wednesday)[1]) > 0.5  # by chance: -0.6
    assert float(re.search(r"Catch/caught ([\d.]+)", thursday)[1]) > 0.9
    shares = [int(share) for share in re.findall(r"(\d+)% of the way", friday)]
    assert shares == pytest.approx([30, 60, 90], abs=15)
