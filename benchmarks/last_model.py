"""How often the last model of `auto` is as good as the run's best, on the probe player's ball.

python benchmarks/last_model.py --shared ../shared --peer .peer
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import yaml
from probe import TILTYARD, add_folders, watch
from score_on_probe import score

SETTINGS = {"trainer_type": "auto", "max_steps": 6000}
SAVES = {"checkpoint_interval": 1000, "keep_checkpoints": -1}
CLOSE = 0.95


def scores(seed: int, args: argparse.Namespace) -> list[float]:
    """Of a run's models, in order."""
    tools = args.shared / "tools"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "c.yaml").write_text(yaml.safe_dump({"default_settings": SETTINGS | SAVES}))
        flags = [f"--env={tools / 'probe.x86_64'}", f"--seed={seed}", "--env-args", "--task=ball"]
        command = [*TILTYARD, "c.yaml", *flags]
        watch(command, Path(folder), PROBE_PYTHON=str(args.peer / "bin/python"))
        paths = Path(folder).glob("results/ppo/Ball/*.onnx")
        models = sorted(paths, key=lambda path: int(path.stem.rpartition("-")[2]))
        return [score(str(tools / "probe_player.py"), "ball", str(model)) for model in models]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_folders(parser)
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    subprocess.run([args.shared / "tools/install-peer", args.peer], check=True)
    close = 0
    for seed in range(1, args.seeds + 1):
        curve = scores(seed, args)
        close += curve[-1] >= CLOSE * max(curve)
        print(f"Seed {seed}:", *(f"{each:.1f}" for each in curve), flush=True)
    print(f"The last model has {CLOSE:.0%} of the best score in {close} of {args.seeds} runs.")


if __name__ == "__main__":
    main()
