"""The model card: the page that the Hub shows for a run."""

import re
from collections.abc import Mapping

import yaml

from tiltyard.metrics.history import CHECKPOINT_REWARD, Curves
from tiltyard.metrics.stats import ELO, EVALUATED, GROUP_REWARD, REWARD

_SCORES = {
    CHECKPOINT_REWARD: "Mean reward in training",
    REWARD: "Mean reward in training",
    GROUP_REWARD: "Mean group reward in training",
    EVALUATED: "Mean return in evaluation",
    ELO: "Elo rating",
}


def text(repo_id: str, behaviors: Mapping[str, Curves], configuration: str) -> str:
    """The Hub and its courses find a model by `library_name` and the tag `ML-Agents-NAME`."""
    tags = [tag for name in behaviors for tag in (name, f"ML-Agents-{name}")]
    tags += ["deep-reinforcement-learning", "reinforcement-learning", "tiltyard"]
    metadata = yaml.safe_dump({"library_name": "ml-agents", "tags": tags})
    rows = [row for name, curves in behaviors.items() for row in _rows(_escaped(name), curves)]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", configuration))])
    paragraphs = [
        f"---\n{metadata}---",
        f"# A trained agent for {', '.join(map(_escaped, behaviors))}",
        "Each `.onnx` file is a model for Unity ML-Agents. The run was uploaded with Tiltyard.",
        "## Score",
        "\n".join(["| Behavior | Measure | Last value | At step |", "|---|---|---|---|", *rows]),
        "## Download",
        f"```sh\nmlagents-load-from-hf --repo-id {repo_id} --local-dir results\n```",
        "## Configuration",
        f"{fence}yaml\n{configuration}{fence}",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _rows(name: str, curves: Curves) -> list[str]:
    last = {label: max(curves[tag].items()) for tag, label in _SCORES.items() if tag in curves}
    rows = [f"| {name} | {label} | {x:.3f} | {step:,} |" for label, (step, x) in last.items()]
    return rows or [f"| {name} | None was recorded | | |"]


def _escaped(name: str) -> str:
    """So that Markdown and HTML show it as text."""
    return re.sub(r"[^\w -]|_", lambda match: f"&#{ord(match[0])};", name)
