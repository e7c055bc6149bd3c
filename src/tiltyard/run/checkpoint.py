"""The checkpoint file: a learner's tree as safetensors, with a JSON header. See docs/results.md."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tiltyard.core.errors import CheckpointError
from tiltyard.core.version import __version__
from tiltyard.run import files

FORMAT_VERSION = 1
_HEADER_KEY = "tiltyard"

Tree = TypeVar("Tree")
Tensors = dict[str, NDArray[Any]]


class Checkpoint(NamedTuple):
    path: Path
    step: int
    tensors: Tensors

    def fill(self, template: Tree) -> Tree:
        """`template` with this checkpoint's values. Every tensor must fit, and none be left."""
        wanted = _named(template)
        # The networks first: the optimiser's tensors only mirror them.
        for name in sorted({*wanted, *self.tensors}, key=lambda n: (n.startswith("adam"), n)):
            stored, needed = _shape(self.tensors.get(name)), _shape(wanted.get(name))
            if stored != needed:
                raise CheckpointError(
                    f"{self.path} does not fit: {name} is {stored} in the checkpoint and {needed} "
                    "in this run. The game's observations and actions, and network_settings, "
                    "must be as they were; see configuration.yaml in that run's folder."
                )
        leaves = [self.tensors[name].astype(leaf.dtype) for name, leaf in wanted.items()]
        filled: Tree = jax.tree.unflatten(jax.tree.structure(template), leaves)
        return filled


def write(path: Path, tree: object, step: int, description: Mapping[str, Any]) -> None:
    tensors = _named(tree)
    header = {
        "format_version": FORMAT_VERSION,
        "tiltyard_version": __version__,
        "step": step,
        "crc32": _checksum(tensors),
        **description,
    }
    files.write(path, safetensors.numpy.save(tensors, {_HEADER_KEY: json.dumps(header)}))


def read(path: Path) -> Checkpoint:
    if path.suffix == ".pt":
        raise CheckpointError(f"{path} is an ML-Agents checkpoint, which this release cannot read.")
    if not path.is_file():
        raise CheckpointError(f"There is no checkpoint {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise CheckpointError(f"{path} is from a newer Tiltyard. Upgrade to read it.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["crc32"] != _checksum(tensors):
            raise ValueError("wrong checksum")
        return Checkpoint(path, int(header["step"]), tensors)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise CheckpointError(
            f"{path} is damaged, or is not a Tiltyard checkpoint. "
            "Move it away to go on from the checkpoint before it."
        ) from error


def _named(tree: object) -> Tensors:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf, order="C")
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _shape(tensor: NDArray[Any] | None) -> str:
    return "absent" if tensor is None else str(list(tensor.shape))


def _checksum(tensors: Tensors) -> int:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return crc
