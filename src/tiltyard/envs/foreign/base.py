"""What the environments of other libraries have in common."""

import logging
import sys
from typing import Any, Literal

from tiltyard.core import tags
from tiltyard.wire.framing import frames

log = logging.getLogger(__name__)

_OUR_REQUEST = tags.addressed(tags.HEURISTIC, "").encode()  # a tournament asks every game

Library = Literal["gymnasium", "pettingzoo", "mlagents_envs"]
_BASES: list[tuple[Library, str, str]] = [
    ("gymnasium", "gymnasium", "Env"),
    ("pettingzoo", "pettingzoo", "ParallelEnv"),
    ("pettingzoo", "pettingzoo", "AECEnv"),
    ("mlagents_envs", "mlagents_envs.base_env", "BaseEnv"),
]


def library_of(env: Any) -> Library | None:
    """The library whose environment this object or class is, if any. It imports none of them."""
    kind = env if isinstance(env, type) else type(env)
    for library, module, base in _BASES:
        if module in sys.modules and issubclass(kind, getattr(sys.modules[module], base)):
            return library
    return None


class ForeignGame:
    """The base of a `LocalGame` that wraps another library's environments."""

    envs: list[Any]
    borrowed: Any = None  # one of them that is the user's to close
    _warned = False

    def deliver(self, messages: bytes) -> None:
        """Drop the messages, because such environments have no side channels."""
        is_the_users = any(_OUR_REQUEST not in payload for _, payload in frames(messages))
        if is_the_users and not self._warned:
            self._warned = True
            log.warning("This environment takes no environment_parameters or side channels.")

    def close(self) -> None:
        for env in self.envs:
            if env is not self.borrowed:
                env.close()
