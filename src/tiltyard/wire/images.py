"""Decodes image observations to (channels, height, width), whatever layout the game sends."""

import io
import logging
import os
import re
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

log = logging.getLogger(__name__)

_GRID_SUFFIX = "-OneHot"  # of the name of Unity's own grid sensor
_CAMERA_NAME = re.compile("cam|render|visual", re.IGNORECASE)
_SIGNATURE_BYTES = 8
_CHUNK_OVERHEAD = 12  # length, type and checksum
_HEAD = struct.Struct(">12x4sIIBB3s4x")  # IHDR: size, bit depth, colour type, and three methods
_MODES = {2: "RGB", 6: "RGBA"}  # by colour type
_THREADS = min(os.cpu_count() or 1, 4)
_PARALLEL_BYTES = 2**14  # of an image, and of all PNGs of a step. Less is decoded on one thread


def channels_first(observation: Message, release: Release) -> tuple[int, ...]:
    """The observation's shape as (C, H, W)."""
    a, b, c = observation.shape
    return (a, b, c) if _declares_channels_first(observation, release) else (c, a, b)


def writes_channels_last(release: Release) -> bool:
    """Packages 3.0.0 to 4.0.0 declare C,H,W but still write H,W,C, as all earlier ones do."""
    return release is not None and release <= (4, 0, 0)


def _declares_channels_first(observation: Message, release: Release) -> bool:
    properties = tuple(observation.dimension_properties)
    if properties in ((1, 2, 2), (2, 2, 1)):
        return properties == (1, 2, 2)
    return release is None or release >= (3,)


class Decoder:
    """Decodes the images of one sensor.

    A grey camera and a grid with one channel both send a colour PNG for each channel, and declare
    the same. The camera's value is the mean of the colours, and the grid's is the red alone. Such
    a sensor counts as a grid unless it is named as a camera, or has ever shown green or blue.
    """

    def __init__(self, sensor: ObservationSpec, release: Release) -> None:
        self._sensor = sensor
        self._release = release
        named_grid = sensor.name.endswith(_GRID_SUFFIX)
        named_camera = not named_grid and bool(_CAMERA_NAME.search(sensor.name))
        self._is_camera = named_camera or not sensor.name  # names are older than Unity's grid
        self._has_shown_red = False
        self._should_log_grid = not named_grid

    def decode(self, observations: Sequence[Message]) -> NDArray[Any]:
        """Return [n, C, H, W] in the sensor's dtype. Raise ValueError if an image does not fit."""
        was_camera = self._is_camera
        result = self._batch(observations)
        if self._is_camera != was_camera:  # earlier rows may have been taken for a grid
            return self._batch(observations)
        if self._should_log_grid and self._has_shown_red and not self._is_camera:
            self._should_log_grid = False
            log.info(
                "'%s' fills only the red of its PNG, so it is read as a grid sensor. If it is a "
                "grayscale camera, put 'Camera' in its Sensor Name.",
                self._sensor.name,
            )
        return result

    def _batch(self, observations: Sequence[Message]) -> NDArray[Any]:
        sensor = self._sensor
        result = np.empty((len(observations), *sensor.shape), sensor.dtype)

        def fill(rows: range) -> None:
            for row in rows:
                result[row] = self._image(observations[row])

        size = sum(len(each.compressed_data) for each in observations)
        if min(size, sensor.size) >= _PARALLEL_BYTES:  # Pillow lets go of the GIL
            batches = [range(first, len(result), _THREADS) for first in range(_THREADS)]
            list(_threads().map(fill, batches))
        else:
            fill(range(len(result)))
        return result

    def _image(self, observation: Message) -> NDArray[Any]:
        sensor = self._sensor
        release = self._release
        shape = channels_first(observation, release)
        if shape != sensor.shape:
            raise ValueError(f"'{sensor.name}' has the shape {shape} instead of {sensor.shape}")
        if observation.compression_type == messages.PNG:
            pixels = self._from_pngs(observation)
            return pixels if sensor.as_bytes else pixels / np.float32(255)
        channels, height, width = shape
        values = np.frombuffer(observation.float_data.data, "<f4")
        if _declares_channels_first(observation, release) and not writes_channels_last(release):
            values = values.reshape(shape)
        else:
            values = values.reshape(height, width, channels).transpose(2, 0, 1)
        return np.rint(values.clip(0, 1) * 255).astype(np.uint8) if sensor.as_bytes else values

    def _from_pngs(self, observation: Message) -> NDArray[np.uint8]:
        sensor = self._sensor
        channels, height, width = sensor.shape
        pngs = islice(_split(observation.compressed_data), channels + 1)  # each gives at least one
        planes = np.concatenate([read_png(png, sensor.name, width, height) for png in pngs])
        mapping: Sequence[int] = observation.compressed_channel_mapping[:]
        if len(planes) == channels and mapping in ([], list(range(channels))):
            return planes
        if not mapping:
            mapping = [0, 0, 0] if channels == 1 else range(min(channels, len(planes)))
            planes = planes[: len(mapping)]
        fits = len(mapping) == len(planes) or _lacks_early_frames(planes, mapping)
        if not fits or set(mapping) - {-1} != set(range(channels)):
            raise ValueError(
                f"'{sensor.name}' cannot make {channels} channels from the {len(planes)} in its "
                f"PNG data with the mapping {list(mapping)}"
            )
        targets = np.array(mapping[-len(planes) :])
        image = np.zeros(sensor.shape, np.uint8)
        for channel in set(targets.tolist()) - {-1}:
            image[channel] = self._channel(planes[targets == channel])
        return image

    def _channel(self, sources: NDArray[np.uint8]) -> NDArray[Any]:
        """One channel, from the planes [n, height, width] that are mapped to it."""
        value: NDArray[Any] = sources[0]
        if len(sources) == 1:
            return value
        if self._is_camera or sources[1:].any():
            self._is_camera = True
            value = sources.mean(0).round()
        elif value.any():
            self._has_shown_red = True
        return value


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "tiltyard-png")


def _lacks_early_frames(planes: NDArray[np.uint8], mapping: Sequence[int]) -> bool:
    """Whether this is a stack at the start of an episode, from a package up to 4.0.3.

    That has one black PNG for each frame that does not exist yet, however many another frame has.
    The oldest frame comes first, so the planes belong to the end of the mapping.
    """
    return len(planes) < len(mapping) and len(mapping) % 3 == 0 and not planes[:3].any()


def _split(data: bytes) -> Iterator[bytes]:
    """Yield each PNG file. More than three channels arrive as several files, back to back."""
    start = 0
    at = _SIGNATURE_BYTES
    while at + _CHUNK_OVERHEAD <= len(data):
        kind = data[at + 4 : at + 8]
        at += _CHUNK_OVERHEAD + int.from_bytes(data[at : at + 4], "big")
        if kind == b"IEND":
            yield data[start:at]
            start = at
            at += _SIGNATURE_BYTES
    if start == 0:
        raise ValueError("its compressed data holds no complete PNG file")


def read_png(png: bytes, sensor: str, width: int, height: int) -> NDArray[np.uint8]:
    """Return the colour planes [3, height, width]. Raise ValueError if the file does not fit."""
    planes = _read_simple_png(png, width, height)
    if planes is not None:
        return planes
    try:
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            if image.size != (width, height):
                raise ValueError(
                    f"'{sensor}' sent a {image.width}x{image.height} PNG "
                    f"instead of {width}x{height}"
                )
            return np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"'{sensor}' sent a damaged PNG") from error


def _read_simple_png(png: bytes, width: int, height: int) -> NDArray[np.uint8] | None:
    """Decode a file of 8-bit RGB or RGBA, and return None for any other.

    It calls Pillow's decoder directly, because `Image.open` takes longer than the decoding.
    """
    if len(png) < _HEAD.size:
        return None
    *head, colour, methods = _HEAD.unpack_from(png)
    if head != [b"IHDR", width, height, 8] or colour not in _MODES or any(methods):
        return None
    mode = _MODES[colour]
    parts = []
    at = _HEAD.size
    while at < len(png):
        size = int.from_bytes(png[at : at + 4], "big")
        if png[at + 4 : at + 8] == b"IDAT":
            parts.append(png[at + 8 : at + 8 + size])
        at += _CHUNK_OVERHEAD + size
    with suppress(ValueError):  # opening it will say what is wrong
        data = Image.frombytes(mode, (width, height), b"".join(parts), "zip", mode).tobytes()
        return np.frombuffer(data, np.uint8).reshape(height, width, -1).transpose(2, 0, 1)[:3]
    return None
