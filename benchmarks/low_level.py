"""Step the probe player through `mlagents_envs`, ours and the real 1.1.0 in turns, and compare.

    python benchmarks/low_level.py --shared ../shared --peer .peer

Both run the same loop: read the steps of 12 agents, set random actions, step. Linux only.
"""

import argparse
import os
import statistics
import subprocess
import sys

from probe import ISOLATED, add_folders

LOOP = """
import sys, time
from mlagents_envs.environment import UnityEnvironment
env = UnityEnvironment(sys.argv[1], additional_args=["--task", "ball", "--agents", "12"])
env.reset()
((name, spec),) = env.behavior_specs.items()
steps, started = 0, time.perf_counter()
for _ in range(3000):
    asking, _ = env.get_steps(name)
    env.set_actions(name, spec.action_spec.random_action(len(asking)))
    env.step()
    steps += len(asking)
print(steps / (time.perf_counter() - started))
env.close()
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_folders(parser)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    subprocess.run([args.shared / "tools/install-peer", args.peer.absolute()], check=True)
    pythons = {
        "Tiltyard": sys.executable,
        "mlagents_envs 1.1.0": str(args.peer.absolute() / "bin/python"),
    }
    environment = os.environ | {"PROBE_PYTHON": pythons["mlagents_envs 1.1.0"]}
    speeds: dict[str, list[float]] = {name: [] for name in pythons}
    for _ in range(args.runs):
        for name, python in pythons.items():
            command = [*ISOLATED, python, "-c", LOOP, args.shared.absolute() / "tools/probe"]
            speeds[name].append(
                float(subprocess.check_output(command, env=environment).split()[-1])
            )
    ours, theirs = map(statistics.median, speeds.values())
    print(f"| | {' | '.join(pythons)} | Ratio |\n|---|---|---|---|")
    print(f"| Agent steps a second | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
