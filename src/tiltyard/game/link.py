"""A game's gRPC connection to a trainer in another process."""

import contextlib
from typing import Self

import grpc

from tiltyard.core.errors import GameError
from tiltyard.core.steps import Command, Report
from tiltyard.wire import messages, records, schema
from tiltyard.wire.messages import Message
from tiltyard.wire.replies import PROTOCOL_VERSION

_METHOD = f"/{schema.PACKAGE}.UnityToExternalProto/Exchange"
_HANDSHAKE_TIMEOUT_S = 60
_CLOSE_TIMEOUT_S = 2
_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),  # or a recent refusal would be remembered
]


class Link:
    """Exchanges steps for actions with a trainer, like Unity's RpcCommunicator.

    After the handshake, calls have no deadline, because an update may take minutes. A trainer that
    dies closes its socket, which ends the call.
    """

    seed: int
    num_areas: int
    first_messages: bytes
    _encoder: records.Encoder

    def __init__(self, port: int) -> None:
        self._channel = grpc.insecure_channel(f"localhost:{port}", _OPTIONS)
        self._rpc: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_METHOD)

    @classmethod
    def connect(cls, port: int) -> Self | None:
        """Returns None if no trainer listens, or if the trainer refuses this game."""
        communicator = cls(port)
        with contextlib.suppress(grpc.RpcError):
            if communicator._handshake():
                return communicator
        communicator._channel.close()
        return None

    def exchange(self, report: Report) -> Command | None:
        """Send a report and wait for the answer. Returns None if the trainer is done or gone."""
        try:
            reply = self._call(self._encoder.encode(report))
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise GameError(
                    f"The trainer refused a step as too large: {error.details()}. "
                    "Use fewer agents, or smaller observations."
                ) from error
            return None
        return records.read_command(reply, report.specs)

    def close(self, *, notify: bool) -> None:
        """With `notify`, tell the trainer that the game ends in an orderly way."""
        if notify:
            with contextlib.suppress(grpc.RpcError):
                self._call(messages.envelope(messages.STOP), _CLOSE_TIMEOUT_S)
        self._channel.close()

    def _handshake(self) -> bool:
        reply = self._call(records.greeting(), _HANDSHAKE_TIMEOUT_S)
        if reply.header.status != messages.OK:
            return False
        init = reply.unity_input.rl_initialization_input
        if not init.communication_version.startswith("1."):
            raise GameError(
                f"The trainer speaks protocol {init.communication_version or 'unknown'}, and this "
                f"game 1.0.0 to {PROTOCOL_VERSION}. Use Tiltyard, or mlagents 0.16 or later."
            )
        self.seed = init.seed % 2**32
        self.num_areas = init.num_areas
        self._encoder = records.Encoder(records.WireFormat.of(init))
        first_reset = records.read_command(self._call(messages.envelope()), {})
        self.first_messages = first_reset.messages if first_reset else b""
        return first_reset is not None

    def _call(self, request: Message, timeout: float | None = None) -> Message:
        reply = self._rpc(request.SerializeToString(), timeout=timeout)
        return messages.classes().UnityMessage.FromString(reply)
