"""Train built-in games with their own configurations, and score the exported models.

    python benchmarks/train_games.py [--seed N] [GAME ...]

It exits with 1 if a game is not solved. Soccer's model also plays its own early checkpoints.
"""

import argparse
import contextlib
import logging
import tempfile

from score_games import Model, score

import tiltyard
from tiltyard.core.specs import behavior_name
from tiltyard.games import GAMES

EPISODES = 200


class Cast(Model):
    """A model for each behavior, or for each team of one."""

    def __init__(self, paths):
        self._models = {name: Model(path) for name, path in paths.items()}

    def __call__(self, key, *rest):
        return self._of(key)(key, *rest)

    def forget(self, key, steps):
        self._of(key).forget(key, steps)

    def _of(self, key):
        return self._models.get(key) or self._models[behavior_name(key)]


def matches(final):
    models = final.parent.glob("Soccer/*.onnx")
    by_step = dict(sorted((int(path.stem.rpartition("-")[2]), path) for path in models))
    for step in list(by_step)[:5:2]:
        cast = Cast({"Soccer?team=0": final, "Soccer?team=1": by_step[step]})
        result = score("soccer", cast, EPISODES, parameters=(), team="Soccer?team=0")
        print(f"| against itself at {step:,} | | | {result:.2f} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("games", nargs="*", default=list(GAMES), metavar="GAME")
    parser.add_argument("--seed", type=int, default=1)
    args, unsolved = parser.parse_args(), 0
    logging.getLogger("tiltyard").setLevel("WARNING")
    print("| Game | Solved at | Steps | Trained |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name in args.games:
            flags = {"env": name, "run_id": name, "seed": args.seed}
            behaviors = tiltyard.train(GAMES[name].config, **flags).behaviors
            result = score(
                name, Cast({key: each.model for key, each in behaviors.items()}), EPISODES
            )
            steps = round(max(each.steps for each in behaviors.values()), -3)
            print(f"| `{name}` | {GAMES[name].solved:g} | {steps:,} | {result:.2f} |", flush=True)
            unsolved += result < GAMES[name].solved
            if name == "soccer":
                matches(behaviors["Soccer"].model)
    return int(unsolved > 0)


if __name__ == "__main__":
    raise SystemExit(main())
