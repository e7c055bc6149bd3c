"""How soon `auto` and mlagents 1.1.0 export a model that scores 95 on the probe player's ball.

    python benchmarks/first_good_model.py --shared ../shared --peer .peer

The player sleeps 10 ms a step, as a real scene would take. Both get ball-ppo.yaml, and ours also
`--trainer auto`. Models are scored afterwards, so that scoring takes nobody's time. Linux only, as
probe.py is.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml
from probe import ISOLATED, add_folders
from score_on_probe import score

GOOD = 95
OURS = [sys.executable, "-m", "tiltyard", "train", "--trainer=auto"]
PLAYER = ["--env-args", "--task", "ball", "--step-ms", "10", "--step-mode", "sleep"]


def measure(
    trainer: list[str], every: int, until: int, seed: int, cache: Path, args: argparse.Namespace
) -> tuple[float, float]:
    """The steps, and the seconds from launch. Both are infinite if no model was good."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, models = Path(scratch), Path(scratch, "results/ppo/Ball")
        config = yaml.safe_load((args.shared / "tools/probe-configs/ball-ppo.yaml").read_text())
        config["behaviors"]["Ball"] |= {"checkpoint_interval": every, "keep_checkpoints": 1000}
        (folder / "ball.yaml").write_text(yaml.safe_dump(config))
        environment = {"PROBE_PYTHON": str(args.peer / "bin/python"), "XDG_CACHE_HOME": str(cache)}
        command = [*trainer, "ball.yaml", f"--env={args.shared / 'tools/probe'}", f"--seed={seed}"]

        def exported() -> dict[int, Path]:
            return {int(path.stem.rpartition("-")[2]): path for path in models.glob("*-*.onnx")}

        launched = time.time()
        with (folder / "output.txt").open("w") as output:
            process = psutil.Popen(
                [*ISOLATED, *command, *PLAYER],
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
            if score(str(args.shared / "tools/probe_player.py"), "ball", str(path)) >= GOOD:
                return step, path.stat().st_mtime - launched
    return float("inf"), float("inf")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_folders(parser)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    subprocess.run([args.shared / "tools/install-peer", args.peer], check=True)

    trainers = {  # with the steps between exports, and those after which it is stopped
        "mlagents 1.1.0, PPO": ([str(args.peer / "bin/mlagents-learn")], 2000, 120_000),
        "`auto`, the first time": (OURS, 500, 6000),
        "`auto`, with its compilation cache": (OURS, 500, 6000),
    }
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in trainers}
    for seed in range(1, args.runs + 1):
        with tempfile.TemporaryDirectory() as cache:
            for name, trainer in trainers.items():
                results[name].append(measure(*trainer, seed, Path(cache), args))
                print(f"seed {seed}, {name}: {results[name][-1]}", file=sys.stderr)

    medians = [statistics.median(seconds for _, seconds in runs) for runs in results.values()]
    print("| Trainer | Steps | Seconds from launch | Times sooner, by medians |\n|---|---|---|---|")
    for (name, runs), median in zip(results.items(), medians, strict=True):
        steps = "; ".join(f"{step:,}" for step, _ in runs)
        clock = "; ".join(f"{seconds:.1f}" for _, seconds in runs)
        print(f"| {name} | {steps} | {clock} | {medians[0] / median:.1f} |")


if __name__ == "__main__":
    main()
