"""Image observations, from each Unity package's layout to one: (channels, height, width)."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tiltyard.core.specs import ObservationSpec, Release
from tiltyard.wire import messages
from tiltyard.wire.messages import Message

_SIGNATURE_BYTES = 8
_CHUNK_OVERHEAD = 12  # length, type and checksum


def channels_first(observation: Message, release: Release) -> tuple[int, ...]:
    """The observation's shape as (C, H, W)."""
    a, b, c = observation.shape
    properties = tuple(observation.dimension_properties)
    if properties in ((1, 2, 2), (2, 2, 1)):
        declared_first = properties[0] == 1
    else:
        declared_first = release is None or release >= (3,)
    return (a, b, c) if declared_first else (c, a, b)


def decode(observation: Message, sensor: ObservationSpec, release: Release) -> NDArray[Any]:
    """One image with the sensor's shape and type. Raises ValueError if it does not fit."""
    if (shape := channels_first(observation, release)) != sensor.shape:
        raise ValueError(f"'{sensor.name}' has the shape {shape} instead of {sensor.shape}")
    if observation.compression_type == messages.PNG:
        pixels = _from_pngs(observation, sensor)
        return pixels if sensor.as_bytes else pixels / np.float32(255)
    channels, height, width = shape
    values = np.frombuffer(observation.float_data.data, "<f4")
    # Packages 3.0.0 to 4.0.0 declare C,H,W but still write H,W,C, as all earlier ones do.
    if release is None or release > (4, 0, 0):
        values = values.reshape(shape)
    else:
        values = values.reshape(height, width, channels).transpose(2, 0, 1)
    return np.rint(values.clip(0, 1) * 255).astype(np.uint8) if sensor.as_bytes else values


def _from_pngs(observation: Message, sensor: ObservationSpec) -> NDArray[np.uint8]:
    channels = sensor.shape[0]
    pngs = islice(_split(observation.compressed_data), channels + 1)  # each gives at least one
    planes = np.concatenate([_planes(png, sensor) for png in pngs])
    mapping: Sequence[int] = list(observation.compressed_channel_mapping)
    if not mapping:
        mapping = [0, 0, 0] if channels == 1 else range(min(channels, len(planes)))
        planes = planes[: len(mapping)]
    if len(mapping) != len(planes) or set(mapping) - {-1} != set(range(channels)):
        raise ValueError(
            f"'{sensor.name}' cannot make {channels} channels from the {len(planes)} in its "
            f"PNG data with the mapping {list(mapping)}"
        )
    targets = np.array(mapping)
    sources = [planes[targets == channel] for channel in range(channels)]
    return np.stack([s[0] if len(s) == 1 else s.mean(0).round().astype(np.uint8) for s in sources])


def _split(data: bytes) -> Iterator[bytes]:
    """More than three channels arrive as whole PNG files, back to back."""
    start, at = 0, _SIGNATURE_BYTES
    while at + _CHUNK_OVERHEAD <= len(data):
        kind = data[at + 4 : at + 8]
        at += _CHUNK_OVERHEAD + int.from_bytes(data[at : at + 4], "big")
        if kind == b"IEND":
            yield data[start:at]
            start, at = at, at + _SIGNATURE_BYTES
    if start == 0:
        raise ValueError("its compressed data holds no complete PNG file")


def _planes(png: bytes, sensor: ObservationSpec) -> NDArray[np.uint8]:
    _, height, width = sensor.shape
    try:
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            if image.size != (width, height):
                raise ValueError(
                    f"'{sensor.name}' sent a {image.width}x{image.height} PNG "
                    f"instead of {width}x{height}"
                )
            return np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"'{sensor.name}' sent a damaged PNG") from error
