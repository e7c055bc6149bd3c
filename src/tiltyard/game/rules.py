"""Checks and orderings that several parts of the runtime share."""

from numbers import Integral

from tiltyard.core.errors import AgentError


def whole(owner: str, name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise AgentError(f"{owner}: {name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def unity_order(name: str) -> tuple[list[tuple[bool, str]], str]:
    """Sorts as Unity sorts sensors and actuators, so that a model's inputs line up in both.

    Punctuation comes before digits and those before letters; case only breaks ties.
    """
    return [(character.isalnum(), character.lower()) for character in name], name.swapcase()
