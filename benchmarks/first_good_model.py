"""How soon `auto` and mlagents 1.1.0 export a good model, with a game as slow as a real scene.

    python benchmarks/first_good_model.py --shared ../shared --peer .peer [--game dungeon]

Both get the same file, and ours also `--trainer auto`. Models are scored afterwards, so that
scoring takes nobody's time. Linux only, as probe.py is.
"""

import argparse
import contextlib
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil
import score_games
import score_on_probe
import yaml
from probe import ISOLATED, add_folders

from tiltyard.core.user_code import load

OURS = [sys.executable, "-m", "tiltyard", "train", "--trainer=auto"]


class Race(NamedTuple):
    behavior: str
    settings: dict
    player: list[object]  # its command
    score: Callable[[Path], float]
    good: float
    # The steps between exports, and those after which the trainer is stopped:
    theirs: tuple[int, int]
    ours: tuple[int, int]


def ball(shared: Path) -> Race:
    """The probe player's, with ML-Agents' settings for 3DBall."""
    tools = shared / "tools"
    return Race(
        "Ball",
        yaml.safe_load((tools / "probe-configs/ball-ppo.yaml").read_text())["behaviors"]["Ball"],
        [tools / "probe.x86_64", "--task", "ball", "--step-ms", "10", "--step-mode", "sleep"],
        lambda model: score_on_probe.score(str(tools / "probe_player.py"), "ball", str(model)),
        good=95,
        theirs=(2000, 120_000),
        ours=(500, 6000),
    )


def dungeon(shared: Path) -> Race:
    """Through `tiltyard host`, with ML-Agents' default PPO."""
    sys.path.append(str(shared / "games"))
    path = os.pathsep.join(map(str, [shared / "games", Path(__file__).resolve().parent]))
    host = [sys.executable, "-m", "tiltyard", "host", "slow_dungeon:make"]
    return Race(
        "Hero",
        {"trainer_type": "ppo", "max_steps": 500_000},
        ["env", f"PYTHONPATH={path}", *host],
        lambda model: score_games.score(load("dungeon:make"), score_games.Model(model), 200, ()),
        good=1.3,
        theirs=(20_000, 400_000),
        ours=(2000, 50_000),
    )


RACES = {"ball": ball, "dungeon": dungeon}


def measure(
    race: Race, trainer: list[str], steps: tuple[int, int], seed: int, environment: dict
) -> tuple[float, float]:
    """The steps, and the seconds from launch. Both are infinite if no model was good."""
    every, until = steps
    with tempfile.TemporaryDirectory() as scratch:
        folder, models = Path(scratch), Path(scratch, "results/ppo", race.behavior)
        settings = race.settings | {"checkpoint_interval": every, "keep_checkpoints": 1000}
        (folder / "c.yaml").write_text(yaml.safe_dump({"behaviors": {race.behavior: settings}}))
        player = folder / "player.x86_64"
        player.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, race.player))} "$@"\n')
        player.chmod(0o755)

        def exported() -> dict[int, Path]:
            return {int(path.stem.rpartition("-")[2]): path for path in models.glob("*-*.onnx")}

        launched = time.time()
        with (folder / "output.txt").open("w") as output:
            process = psutil.Popen(
                [*ISOLATED, *trainer, "c.yaml", f"--env={player}", f"--seed={seed}"],
                cwd=folder,
                env=os.environ | environment,
                stdout=output,
                stderr=output,
            )
            while max(exported(), default=0) < until + every:
                if process.poll() is not None:
                    sys.exit(f"{trainer} failed:\n{(folder / 'output.txt').read_text()}")
                time.sleep(0.5)
            for each in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()  # a background job would ignore Ctrl-C
            process.wait()
        for step, path in sorted(exported().items())[:-1]:  # the last may be cut short
            seconds, score = path.stat().st_mtime - launched, race.score(path)
            print(f"step {step:,}, {seconds:.1f} s: {score:.2f}", file=sys.stderr)
            if score >= race.good:
                return step, seconds
    return float("inf"), float("inf")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_folders(parser)
    parser.add_argument("--game", choices=RACES, default="ball")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    subprocess.run([args.shared / "tools/install-peer", args.peer], check=True)

    race = RACES[args.game](args.shared)
    trainers = {
        "mlagents 1.1.0, PPO": ([str(args.peer / "bin/mlagents-learn")], race.theirs),
        "`auto`, the first time": (OURS, race.ours),
        "`auto`, with its compilation cache": (OURS, race.ours),
    }
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in trainers}
    for seed in range(1, args.runs + 1):
        with tempfile.TemporaryDirectory() as cache:
            environment = {"PROBE_PYTHON": str(args.peer / "bin/python"), "XDG_CACHE_HOME": cache}
            for name, trainer in trainers.items():
                results[name].append(measure(race, *trainer, seed, environment))
                print(f"seed {seed}, {name}: {results[name][-1]}", file=sys.stderr)

    medians = [statistics.median(seconds for _, seconds in runs) for runs in results.values()]
    print("| Trainer | Steps | Seconds from launch | Times sooner, by medians |\n|---|---|---|---|")
    for (name, runs), median in zip(results.items(), medians, strict=True):
        steps = "; ".join(f"{step:,}" for step, _ in runs)
        clock = "; ".join(f"{seconds:.1f}" for _, seconds in runs)
        print(f"| {name} | {steps} | {clock} | {medians[0] / median:.1f} |")


if __name__ == "__main__":
    main()
