"""Image observations, from each Unity package's layout to one: (channels, height, width)."""

import io
import os
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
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
_HEAD = struct.Struct(">12x4sIIBB3s4x")  # IHDR: size, bit depth, colour type, and three methods
_MODES = {2: "RGB", 6: "RGBA"}  # by colour type
_THREADS, _PARALLEL_BYTES = min(os.cpu_count() or 1, 4), 2**14  # of one image


def channels_first(observation: Message, release: Release) -> tuple[int, ...]:
    """The observation's shape as (C, H, W)."""
    a, b, c = observation.shape
    properties = tuple(observation.dimension_properties)
    if properties in ((1, 2, 2), (2, 2, 1)):
        declared_first = properties[0] == 1
    else:
        declared_first = release is None or release >= (3,)
    return (a, b, c) if declared_first else (c, a, b)


def decode(
    observations: Sequence[Message], sensor: ObservationSpec, release: Release
) -> NDArray[Any]:
    """Images with the sensor's shape and type. Raises ValueError if one does not fit."""
    result = np.empty((len(observations), *sensor.shape), sensor.dtype)

    def fill(rows: range) -> None:
        for row in rows:
            result[row] = _decode(observations[row], sensor, release)

    if sensor.as_bytes and sensor.size >= _PARALLEL_BYTES:  # Pillow lets go of the GIL
        shares = [range(first, len(result), _THREADS) for first in range(_THREADS)]
        list(_threads().map(fill, shares))
    else:
        fill(range(len(result)))
    return result


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "tiltyard-png")


def _decode(observation: Message, sensor: ObservationSpec, release: Release) -> NDArray[Any]:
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
    mapping: Sequence[int] = observation.compressed_channel_mapping[:]
    if len(planes) == channels and mapping in ([], list(range(channels))):
        return planes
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
    if (plain := _plain(png, width, height)) is not None:
        return plain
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


def _plain(png: bytes, width: int, height: int) -> NDArray[np.uint8] | None:
    """Pillow's decoder on the pixels of a usual file. Opening one takes longer than decoding it."""
    if len(png) < _HEAD.size:
        return None
    *head, colour, methods = _HEAD.unpack_from(png)
    if head != [b"IHDR", width, height, 8] or colour not in _MODES or any(methods):
        return None
    at, parts, mode = _HEAD.size, [], _MODES[colour]
    while at < len(png):
        size = int.from_bytes(png[at : at + 4], "big")
        parts += [png[at + 8 : at + 8 + size]] * (png[at + 4 : at + 8] == b"IDAT")
        at += _CHUNK_OVERHEAD + size
    with suppress(ValueError):  # opening it will say what is wrong
        data = Image.frombytes(mode, (width, height), b"".join(parts), "zip", mode).tobytes()
        return np.frombuffer(data, np.uint8).reshape(height, width, -1).transpose(2, 0, 1)[:3]
    return None
