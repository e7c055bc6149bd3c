"""Reads an ONNX file, and the weights that it keeps in other files."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import Message
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from tiltyard.core import limits
from tiltyard.core.errors import AgentError


def load(path: Path) -> onnx.ModelProto:
    """Read a model, with all its weights inside."""
    model = load_graph(path)
    external = [tensor for tensor in _tensors(model) if uses_external_data(tensor)]
    ranges = [_byte_range(path, ExternalDataInfo(tensor)) for tensor in external]
    _check_size(path, path.stat().st_size + sum(length for _, _, length in ranges))
    for tensor, (file, offset, length) in zip(external, ranges, strict=True):
        with file.open("rb") as weights:
            weights.seek(offset)
            tensor.raw_data = weights.read(length)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model


def load_graph(path: Path) -> onnx.ModelProto:
    """Read only the file itself, and no weights from other files."""
    _check_size(path, path.stat().st_size)
    return onnx.load_from_string(path.read_bytes())


def _check_size(path: Path, size: int) -> None:
    if size >= limits.MODEL_BYTES:
        raise AgentError(f"{path} is larger than a model can be (2 GiB).")


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)


def _byte_range(model: Path, info: ExternalDataInfo) -> tuple[Path, int, int]:
    """The file, offset and length of one tensor."""
    file = _weights_file(model, info.location)
    size = file.stat().st_size
    offset = info.offset or 0
    length = size - offset if info.length is None else info.length
    if not 0 <= offset <= offset + length <= size:
        raise AgentError(f"{file} is too short for the weights of {model}. Copy it again.")
    return file, offset, length


def _weights_file(model: Path, location: str) -> Path:
    # ML-Agents copies its last model up to RUN/Name.onnx, and leaves the weights in RUN/Name/.
    for file in (model.parent / location, model.with_suffix("") / location):
        # The name is checked first, because Windows contacts a network share to resolve it.
        if Path(location).anchor or not file.resolve().is_relative_to(model.parent.resolve()):
            raise AgentError(
                f"{model} keeps its weights in {location!r}, which is outside its folder. "
                "They are read only from the model's own folder."
            )
        if file.is_file():
            return file
    raise AgentError(
        f"{model} keeps its weights in {location!r}, which is missing. "
        "Copy that file into the model's folder, under that name."
    )
