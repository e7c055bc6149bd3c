"""Where a GPU pays: the same runs on the CPU and on the GPU, through `tiltyard host`.

python benchmarks/gpu.py [WORK ...]
"""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import yaml
from probe import TILTYARD
from scenes import BESIDE_MLAGENTS, GAMES, Played, Scene, ppo, read_steps

PLAYER = Path(sysconfig.get_path("scripts"), "tiltyard")


def _replay(trainer: str, steps: int, hyperparameters: dict, **network: object) -> dict:
    return {
        "trainer_type": trainer,
        "max_steps": steps,
        "hyperparameters": hyperparameters,
        "network_settings": network,
    }


SAC = {"batch_size": 1024, "buffer_size": 100_000, "steps_per_update": 30}
WORKS = {
    "small": Scene("PPO, 8 observations, 2x128, batch 64", "small", 12, ppo(60_000, 64, 2048)),
    "middle": Scene(
        "PPO, 8 observations, 2x256, batch 512",
        "small",
        12,
        ppo(90_000, 512, 5120, hidden_units=256),
    ),
    "walker": BESIDE_MLAGENTS["walker"]._replace(title="PPO, 243 observations, 3x512"),
    "camera": BESIDE_MLAGENTS["camera"]._replace(title="PPO, the camera"),
    "resnet": Scene(
        "PPO, the camera, `resnet`", "camera", 9, ppo(4400, 128, 1280, vis_encode_type="resnet")
    ),
    "sac": Scene(
        "SAC, 243 observations, 3x512",
        "walker",
        10,
        _replay("sac", 15_000, SAC, hidden_units=512, num_layers=3),
    ),
    "auto": Scene("`auto`, 8 observations", "small", 12, _replay("auto", 6000, {})),
    "auto_walker": Scene("`auto`, 243 observations", "walker", 10, _replay("auto", 9000, {})),
    "auto_camera": Scene("`auto`, the camera", "camera", 9, _replay("auto", 9000, {})),
    "slow_camera": Scene("`auto`, the slow camera", "slow_camera", 9, _replay("auto", 9000, {})),
}


def play(scene: Scene, device: str, port: int) -> Played:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "c.yaml").write_text(yaml.safe_dump({"default_settings": scene.settings}))
        command = [*TILTYARD, "c.yaml", "--seed=1", f"--device={device}", f"--base-port={port}"]
        command += [f"--env={PLAYER}", "--env-args", "host", f"{GAMES}:{scene.game}"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode or ("learns on the GPU" in done.stdout) != (device != "cpu"):
            sys.exit(f"{command} failed, or did not use {device}:\n{done.stdout}{done.stderr}")
        return read_steps(folder, scene)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--devices", nargs="+", default=["cuda", "cpu"])
    parser.add_argument("--base-port", type=int, default=5005)
    parser.add_argument("works", nargs="*", default=list(WORKS))
    args = parser.parse_args()
    print(f"Each cell has: {' / '.join(args.devices)}")
    print("| Work | Steps a second | In the last third | Longest wait, s | Reward of a step |")
    for name in args.works:
        runs = [play(WORKS[name], device, args.base_port) for device in args.devices]
        cells = [
            WORKS[name].title,
            " / ".join(f"{each.speed:,.0f}" for each in runs),
            " / ".join(f"{each.later_speed:,.0f}" for each in runs),
            " / ".join(f"{each.longest_s:.1f}" for each in runs),
            " / ".join(f"{each.reward:.2f}" for each in runs),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
