"""`tiltyard new`: writes a small game to start from."""

import argparse
import re
from pathlib import Path

from tiltyard.core.errors import ConfigError

_TEMPLATE = Path(__file__).with_name("template")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the folder to create; the behavior gets the same name")


def execute(arguments: argparse.Namespace) -> None:
    folder = Path(arguments.name)
    name = folder.name
    if not re.fullmatch(r"\w[\w-]*", name):
        raise ConfigError(f"Name the game with letters, digits, - and _, which '{name}' is not.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} already exists, and was left as it is. Choose another name.")
    folder.mkdir(parents=True, exist_ok=True)
    for file in ("game.py", "config.yaml"):
        text = (_TEMPLATE / f"{file}.txt").read_text(encoding="utf-8")
        (folder / file).write_text(text.replace("$NAME", name), encoding="utf-8")
    print(
        f"Wrote game.py and config.yaml. Train the game, then play its model:\n\n"
        f"  cd {folder}\n"
        f"  tiltyard train config.yaml --env game.py:make --run-id first\n"
        f"  python game.py results/first/{name}.onnx"
    )
