"""Score each built-in game's script and random actions, and draw the games for the manual.

python benchmarks/score_games.py [docs/games.png]
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tiltyard.core.steps import Actions, Sampler
from tiltyard.core.user_code import load
from tiltyard.evaluation.baselines import random_actions
from tiltyard.game import Academy, AgentBatch, DemoRecorder
from tiltyard.game.driven import DrivenGame
from tiltyard.game.models.runner import ModelRunner
from tiltyard.games import GAMES
from tiltyard.wire.channels import parameter_frames


def scripted(key, spec, steps, agents):
    """What the agents' heuristics would do."""
    n, actions = len(steps.agent), spec.actions
    chosen = Actions(np.zeros((n, actions.continuous)), np.zeros((n, len(actions.branches)), int))
    if isinstance(agents[0], AgentBatch):
        agents[0].heuristic(chosen)
        return chosen
    by_id = {agent.id: agent for agent in agents}
    for row, number in enumerate(steps.agent):
        by_id[number].heuristic(Actions(chosen.continuous[row], chosen.discrete[row]))
    return chosen


def at_random(seed=0):
    rng = np.random.default_rng(seed)

    def choose(key, spec, steps, agents):
        return random_actions(rng, spec.actions, steps.action_mask)

    return choose


class Model:
    """An ONNX model as a policy."""

    def __init__(self, path, deterministic=False):
        self._path, self._deterministic, self._runners = Path(path), deterministic, {}

    def __call__(self, key, spec, steps, agents):
        if key not in self._runners:
            self._runners[key] = ModelRunner(
                self._path, key, spec, deterministic=self._deterministic, seed=0
            )
        return self._runners[key].decide(steps)

    def forget(self, key, steps):
        if key in self._runners:
            self._runners[key].forget(steps.agent)


def record(name, folder, steps):
    """Write a demonstration of the game's script, as its first agent plays it."""
    with Academy(seed=5) as academy:
        agent, *_ = _building(name, academy)
        agent.recorder = recorder = DemoRecorder(folder=folder, max_steps=steps)
        while not recorder.closed:
            academy.run(steps=1)
    return recorder.path


def _building(name, academy):
    """Build a game from its name or its `make`, and return its agents."""
    agents, add = [], academy.add
    academy.add = lambda agent: agents.append(agent) or add(agent)
    (load(GAMES[name].make) if name in GAMES else name)(academy)
    return agents


def score(name, policy, episodes=100, parameters=(("scripted_opponent", 1),), team=None):
    """The mean return, group reward included, of the first episodes to begin.

    Taking the first to end would favour short ones. With `team`, only that key counts.
    """
    agents = []

    def make(academy):
        agents.extend(_building(name, academy))

    returns, current, open_ones = [], {}, set()
    with contextlib.closing(DrivenGame(make, seed=1)) as game:
        game.deliver(parameter_frames({k: Sampler("constant", (v,)) for k, v in parameters}))
        report = game.reset()
        while len(returns) < episodes or min(open_ones, default=episodes) < episodes:
            for ended, by_key in [(True, report.terminals), (False, report.decisions)]:
                for steps in (each for key, each in by_key.items() if team in (None, key)):
                    rewards = (steps.reward + steps.group_reward).tolist()
                    for agent, reward in zip(steps.agent.tolist(), rewards, strict=True):
                        if agent not in current:
                            current[agent] = len(returns)
                            open_ones.add(len(returns))
                            returns.append(0.0)
                        returns[current[agent]] += reward
                        if ended:
                            open_ones.remove(current.pop(agent))
            for key, steps in report.terminals.items() if isinstance(policy, Model) else ():
                policy.forget(key, steps)
            asking = report.decisions.items()
            report = game.step({k: policy(k, report.specs[k], s, agents) for k, s in asking})
    return float(np.mean(returns[:episodes]))


def gallery():
    names = [name for name in GAMES if not name.startswith("line-")]
    sheet = Image.new("RGB", (5 * 260, 2 * 284), "white")
    for i, name in enumerate(names):
        with Academy(seed=3) as academy:
            area = load(GAMES[name].make)(academy)
            academy.run(steps={"soccer": 12, "ball": 6, "maze": 7}.get(name, 1))
            left, top = i % 5 * 260 + 2, i // 5 * 284
            sheet.paste(Image.fromarray(area.draw()), (left, top + 26))
            ImageDraw.Draw(sheet).text(
                (left + 128, top + 13), name, "black", anchor="mm", font_size=18
            )
    return sheet.quantize(128)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        gallery().save(path, optimize=True)
    print("| Game | Solved at | Script | Random |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, game in GAMES.items():
            scores = [score(name, policy, 300) for policy in (scripted, at_random())]
            print(f"| `{name}` | {game.solved:g} | {scores[0]:.2f} | {scores[1]:.2f} |")
