"""`mlagents-push-to-hf` and `mlagents-load-from-hf`, with the flags of ML-Agents."""

import argparse
from pathlib import Path

from tiltyard.cli import flags
from tiltyard.core import names
from tiltyard.core.errors import require

_REPO_HELP = "the model's repository on the Hugging Face Hub, as OWNER/NAME"


def add_push_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--repo-id", required=True, help=_REPO_HELP)
    add("--local-dir", type=Path, default=Path(), help="the run's folder (default: this folder)")
    add("--run-id", help="the run's name, to find it in --local-dir or in its `results`")
    add("--commit-message", default="Push to Hub", help="(default: Push to Hub)")
    add(
        "--configfile-name",
        default="configuration.yaml",
        help="the configuration in the run's folder (default: configuration.yaml)",
    )
    flags.add_debug(parser)


def add_load_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--repo-id", required=True, help=_REPO_HELP)
    add("--local-dir", type=Path, default=Path(), help="where to put its folder (default: here)")
    flags.add_debug(parser)


def push(arguments: argparse.Namespace) -> None:
    require("huggingface_hub", "hub", "mlagents-push-to-hf")
    from tiltyard.metrics import console
    from tiltyard.tools.hub import transfer

    run = arguments.local_dir.expanduser()
    if arguments.run_id and not (run / arguments.configfile_name).is_file():
        inside = (names.run_folder(folder, arguments.run_id) for folder in (run, run / "results"))
        run = next((folder for folder in inside if folder.is_dir()), run)
    with console.messages():
        transfer.push(run, arguments.configfile_name, arguments.repo_id, arguments.commit_message)


def load(arguments: argparse.Namespace) -> None:
    require("huggingface_hub", "hub", "mlagents-load-from-hf")
    from tiltyard.metrics import console
    from tiltyard.tools.hub import transfer

    with console.messages():
        transfer.download(arguments.repo_id, arguments.local_dir.expanduser())
