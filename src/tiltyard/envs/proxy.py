"""Keeps games off an HTTP proxy. Unity's gRPC library uses one even to reach `localhost`."""

import os

_LOOPBACK = "localhost,127.0.0.1,::1"


def environment_for_player() -> dict[str, str]:
    """This process's variables, with loopback added to each list of hosts that need no proxy."""
    variables = dict(os.environ)
    usual = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
        hosts = os.environ.get(name) or usual
        variables[name] = f"{hosts},{_LOOPBACK}" if hosts else _LOOPBACK
    return variables


def advice_for_editor() -> str:
    """Text to append to a message. It omits the proxy's address, which may hold a password."""
    if not os.environ.get("http_proxy"):  # the spelling that gRPC reads
        return ""
    return (
        " http_proxy is set, and the Editor uses that proxy even for localhost. Set "
        "no_proxy=localhost, then start Unity Hub and the Editor again."
    )
