"""The protocol's one method, for grpcio."""

from typing import Any

import grpc

from mlagents_envs.communicator_objects import _CLASSES

_SERVICE = "communicator_objects.UnityToExternalProto"
_Message = _CLASSES.UnityMessageProto


class UnityToExternalProtoStub:
    """A game's end: `Exchange` sends a request and returns the reply."""

    def __init__(self, channel: grpc.Channel) -> None:
        self.Exchange: Any = channel.unary_unary(
            f"/{_SERVICE}/Exchange", _Message.SerializeToString, _Message.FromString
        )


class UnityToExternalProtoServicer:
    """The base of a trainer's end. A subclass defines `Exchange`."""

    def Exchange(self, request: Any, context: grpc.ServicerContext) -> Any:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "A subclass must define Exchange.")


def add_UnityToExternalProtoServicer_to_server(
    servicer: UnityToExternalProtoServicer, server: grpc.Server
) -> None:
    handler = grpc.unary_unary_rpc_method_handler(
        servicer.Exchange, _Message.FromString, _Message.SerializeToString
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(_SERVICE, {"Exchange": handler})]
    )
