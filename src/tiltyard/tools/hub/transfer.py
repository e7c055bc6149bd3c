"""Uploading a run to the Hugging Face Hub, and downloading one."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from tiltyard.config import document
from tiltyard.core import files, names
from tiltyard.core.errors import ConfigError, TiltyardError
from tiltyard.tools.hub import public_copy, settings

log = logging.getLogger(__name__)

_RUN_FILES = [  # no program, and no Python
    *(f"*.{kind}" for kind in ("onnx", "onnx.data", "pt", "safetensors", "json", "md", "yaml")),
    "*events.out.tfevents.*",
]


def push(run: Path, configuration: str, repo_id: str, message: str) -> None:
    """Nothing is sent before the whole copy has been made. The run's folder is not changed."""
    _name_of(repo_id)
    with TemporaryDirectory(prefix="tiltyard-") as scratch:
        public_copy.write(run, configuration, repo_id, Path(scratch))
        with _explained(repo_id) as hub:
            url = hub.create_repo(repo_id, exist_ok=True)
            hub.upload_folder(repo_id=repo_id, folder_path=scratch, commit_message=message)
    log.info("The run is at %s", url)


def download(repo_id: str, parent: Path) -> None:
    """Into a new folder, which has the repository's name and appears only when it is whole."""
    target = names.run_folder(parent, _name_of(repo_id))
    if target.exists():
        raise ConfigError(f"{target} already exists. Move it away, or give another --local-dir.")
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".tiltyard-", dir=parent) as scratch:
        folder = Path(scratch, "run")
        with _explained(repo_id) as hub:
            hub.snapshot_download(repo_id, local_dir=folder, allow_patterns=_RUN_FILES)
        if not any(folder.rglob("*.onnx")):
            raise ConfigError(f"{repo_id} has no .onnx model, so it is not a run.")
        for path in folder.rglob("*"):
            if path.name.lower() == "configuration.yaml":
                _remove_code(path)
        files.move(folder, target)
    log.info("The run is in %s", target)


def _remove_code(path: Path) -> None:
    """`--resume` would start the programs, and import the modules, that a stranger has named."""
    tree = document.read(path)
    safe = settings.without_code(tree)
    if safe != tree:
        log.info("Its configuration named a program or a module. To resume, name your own.")
        settings.write(path, safe, like=path)


def _name_of(repo_id: str) -> str:
    if not (match := re.fullmatch(r"[\w.-]+/([\w.-]+)", repo_id, re.ASCII)):
        raise ConfigError(f"--repo-id takes OWNER/NAME, as in me/ppo-Walker, and not '{repo_id}'.")
    return match[1]


@contextmanager
def _explained(repo_id: str) -> Iterator[HfApi]:
    hub = HfApi()
    try:
        yield hub
    except HfHubHTTPError as error:
        status = error.response.status_code
        advice = " Check the name, and log in with `hf auth login`." * (status in (401, 403, 404))
        raise TiltyardError(
            f"The Hub refused {repo_id} with status {status}: "
            f"{error.server_message or 'no reason given'}.{advice}"
        ) from error
    except LocalEntryNotFoundError as error:
        raise TiltyardError(f"Cannot reach {hub.endpoint}: {error.__cause__}") from error
