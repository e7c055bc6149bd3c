"""Turning one game's requests into reports, and commands into replies."""

import logging
from collections.abc import Mapping

from tiltyard.core.games import GameQuit
from tiltyard.core.specs import ImageOrder
from tiltyard.core.steps import Actions, Report
from tiltyard.envs import legacy
from tiltyard.wire import messages, replies, requests

log = logging.getLogger(__name__)

_TAKING_HWC = (
    "Uncompressed images are read in the order HWC (height, width, channel), as the released "
    "package 4.0.0 writes them. For a clone of its develop branch from 17 September 2025 or later, "
    "give --image-order chw."
)
_TAKING_CHW = (
    "Uncompressed images are read in the order CHW (channel, height, width), as --image-order says."
)


class CurrentProtocol:
    """Protocol 1.x, for one connection from its greeting on."""

    def __init__(self, greeting: bytes, image_order: ImageOrder) -> None:
        message = requests.parse(greeting)
        if message.header.status != messages.OK:
            raise GameQuit
        self._greeting = requests.read_greeting(message)
        self._decoder = requests.Decoder(self._greeting, image_order)
        self._image_order = image_order

    def announce(self) -> None:
        """Log the game's versions, and what they mean for the user."""
        protocol, package = self._greeting
        log.info(
            "Connected to Unity environment with package version %s and communication version %s",
            package,
            protocol,
        )
        if self._greeting.release and self._greeting.release < (2,):
            log.warning(legacy.CANNOT_LOAD, f"Package {package}")
        if self._greeting.release == requests.RELEASE_OF_BOTH_ORDERS:
            log.info(_TAKING_CHW if self._image_order == "chw" else _TAKING_HWC)
        elif self._image_order != "auto":
            log.warning("--image-order is for package 4.0.0, and has no effect with %s.", package)

    def welcome(self, seed: int, num_areas: int) -> bytes:
        """The reply to the greeting."""
        return replies.welcome(seed, num_areas)

    def reset(self, frames: bytes) -> bytes:
        """The reply that resets the game. `frames` are side-channel messages."""
        return replies.reset(frames)

    def step(self, actions: Mapping[str, Actions], frames: bytes) -> bytes:
        """The reply that carries the actions of each behavior."""
        return replies.step(actions, frames)

    def read(self, request: bytes) -> Report | None:
        """The report in a request. None for another greeting. Raises `GameQuit` for a goodbye."""
        message = requests.parse(request)
        if requests.is_greeting(message):
            return None
        if message.header.status != messages.OK:
            raise GameQuit
        return self._decoder.decode(message)


ProtocolAdapter = CurrentProtocol | legacy.BrainProtocol


def of_greeting(request: bytes, image_order: ImageOrder = "auto") -> ProtocolAdapter:
    """The adapter for the protocol in which a game has sent its first request."""
    codec = legacy.old_codec(request)
    return legacy.BrainProtocol(codec) if codec else CurrentProtocol(request, image_order)
