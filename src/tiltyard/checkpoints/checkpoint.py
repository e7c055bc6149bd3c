"""The checkpoint file: a learner's tree as safetensors, with a JSON header. See docs/results.md."""

import json
import logging
import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import jax
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open

from tiltyard.checkpoints.legacy import torch_checkpoint
from tiltyard.checkpoints.migrations import Tensors, migrated
from tiltyard.checkpoints.progress import Progress
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core import files, limits
from tiltyard.core.errors import CheckpointError, DamagedError, GameError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.version import __version__
from tiltyard.learn.policy import Weights
from tiltyard.nets.models import Actor, actor_normalizers
from tiltyard.nets.normalizer import scalings

log = logging.getLogger(__name__)

FORMAT_VERSION = 5
_HEADER_KEY = "tiltyard"
_ACTOR = ("networks.actor.", "normalizers.")
_PART = re.compile(r"networks\.critic\.(heads\.)?\w+|signals\.\w+|cloning|self_play(?!\.playing)")
_STEP = TypeAdapter[int](Annotated[int, Field(ge=0, lt=2**63)])
_PROGRESS = TypeAdapter[Progress | None](Progress | None, config=ConfigDict(allow_inf_nan=False))

Tree = TypeVar("Tree")


class Checkpoint(NamedTuple):
    """A checkpoint that has been read and checked."""

    path: Path
    step: int
    tensors: Tensors
    header: Mapping[str, Any]  # empty for one of ML-Agents
    progress: Progress | None = None  # from format 2 on

    @property
    def settings(self) -> BehaviorSettings | None:
        """Those that it was trained with. ML-Agents does not store them."""
        try:
            return BehaviorSettings.model_validate(self.header["settings"]) if self.header else None
        except (KeyError, ValidationError) as error:
            raise CheckpointError(f"{self.path} has a damaged header.") from error

    @property
    def spec(self) -> BehaviorSpec | None:
        """That of the agents that it was trained on. ML-Agents does not store it."""
        if not self.header:
            return None
        try:
            spec = TypeAdapter(BehaviorSpec).validate_python(self.header["spec"])
            limits.check_spec(self.path.name, spec)
        except (KeyError, ValueError, GameError) as error:
            raise CheckpointError(f"{self.path} has a damaged header.") from error
        return spec

    def count(self, prefix: str) -> int:
        """The length of the list at this path."""
        inside = (
            name.removeprefix(f"{prefix}.") for name in self.tensors if name.startswith(prefix)
        )
        return len({name.partition(".")[0] for name in inside})

    def fill(self, template: Tree, quietly: bool = False) -> Tree:
        """`template` with this checkpoint's values, all of which must have its shapes.

        The actor and its normalisers must be the same. Other parts may come and go, as when a run
        that was begun with GAIL goes on without it.
        """
        wanted = named(template)
        added, dropped = set[str](), set[str]()
        # The networks first: the optimisers' tensors only mirror them.
        for name in sorted({*wanted, *self.tensors}, key=lambda n: (".mu." in n or ".nu." in n, n)):
            stored, needed = self.tensors.get(name), wanted.get(name)
            if (stored is None or needed is None) and not name.startswith(_ACTOR):
                (added if stored is None else dropped).add(name)
            elif _shape(stored) != _shape(needed):
                raise CheckpointError(
                    f"{self.path} does not fit: {name} is {_shape(stored)} in the checkpoint and "
                    f"{_shape(needed)} in this run. The game's observations and actions, and "
                    "network_settings, must be as they were; see configuration.yaml in that run's "
                    "folder."
                )
        for names, verdict in [(added, "starts untrained"), (dropped, "is not used")]:
            if _parts(names) and not quietly:
                log.warning(
                    "%s has other parts than this run. This %s: %s.",
                    self.path,
                    verdict,
                    _parts(names),
                )
        leaves = [self.tensors.get(name, leaf).astype(leaf.dtype) for name, leaf in wanted.items()]
        filled: Tree = jax.tree.unflatten(jax.tree.structure(template), leaves)
        return filled


def actor_weights(
    stored: Checkpoint | None,
    spec: BehaviorSpec,
    settings: BehaviorSettings,
    rng: np.random.Generator,
) -> Weights:
    """Only what it takes to play. Without a checkpoint they are untrained."""
    moments = actor_normalizers(spec, settings)
    tree: Any = {"networks": {"actor": Actor(rng, spec, settings)}, "normalizers": moments}
    tree = stored.fill(tree, quietly=True) if stored else tree
    return Weights(tree["networks"]["actor"].for_play(), scalings(tree["normalizers"]))


def write(path: Path, tree: object, step: int, description: Mapping[str, Any]) -> None:
    """Atomically. A tree that is not finite is refused, so that it replaces no good one."""
    tensors = named(tree)
    if name := _not_finite(tensors):
        raise CheckpointError(f"{path} was not written, because {name} is not finite.")
    header = {"format_version": FORMAT_VERSION, "tiltyard_version": __version__, "step": step}
    header = json.loads(json.dumps({**header, **description}))  # as it will be read
    header["crc32"] = _checksum(header, tensors)
    files.write(path, safetensors.numpy.save(tensors, {_HEADER_KEY: json.dumps(header)}))


def read(path: Path) -> Checkpoint:
    """One of ours, or a `.pt` of ML-Agents. Raises `DamagedError` if it cannot be trusted."""
    if not path.is_file():
        raise CheckpointError(f"There is no checkpoint {path}.")
    if path.stat().st_size > limits.CHECKPOINT_BYTES:
        raise CheckpointError(f"{path} is larger than a checkpoint may be (16 GiB).")
    if path.suffix.lower() == ".pt":
        stored = Checkpoint(path, *torch_checkpoint.read(path), header={})
    else:
        stored = _read_ours(path)
    if name := _not_finite(stored.tensors):
        raise DamagedError(f"{path} is damaged: {name} is not finite.")
    return stored


def _read_ours(path: Path) -> Checkpoint:
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise CheckpointError(f"{path} is from a newer Tiltyard. Upgrade to read it.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["crc32"] != _checksum(header, tensors):
            raise ValueError("wrong checksum")
        step = _STEP.validate_python(header["step"])
        progress = _PROGRESS.validate_python(header.get("progress"))
        tensors = migrated(tensors, header["format_version"])
        return Checkpoint(path, step, tensors, header, progress)
    except (SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as e:
        raise DamagedError(f"{path} is damaged, or is not a Tiltyard checkpoint.") from e


def named(tree: object) -> Tensors:
    """The leaves of a tree, by the names that they have in a checkpoint."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf, order="C")
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _parts(names: Iterable[str]) -> str:
    return ", ".join(sorted({match[0] for name in names if (match := _PART.match(name))}))


def _shape(tensor: NDArray[Any] | None) -> str:
    return "absent" if tensor is None else str(list(tensor.shape))


def _not_finite(tensors: Tensors) -> str | None:
    return next((name for name, tensor in tensors.items() if not np.isfinite(tensor).all()), None)


def _checksum(header: Mapping[str, Any], tensors: Tensors) -> int:
    crc, names = 0, sorted(tensors)
    if header["format_version"] > 1:
        layout = [(name, tensors[name].dtype.name, tensors[name].shape) for name in names]
        crc = zlib.crc32(json.dumps([{**header, "crc32": 0}, layout], sort_keys=True).encode())
    for name in names:
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return crc
