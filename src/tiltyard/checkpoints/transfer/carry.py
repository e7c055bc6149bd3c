"""`--initialize-from` on a changed game: the checks, and what the user is told."""

import logging

from tiltyard.checkpoints import checkpoint
from tiltyard.checkpoints.checkpoint import Checkpoint
from tiltyard.checkpoints.transfer import matching
from tiltyard.checkpoints.transfer.tensors import Rearranger
from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.errors import CheckpointError
from tiltyard.core.specs import BehaviorSpec

log = logging.getLogger(__name__)

_OF_THE_SHAPE = {"hidden_units", "num_layers", "normalize", "vis_encode_type", "memory_size"}


def has_another_size(stored: Checkpoint, settings: BehaviorSettings) -> bool:
    """Whether its weights cannot be copied, but its network can be built to teach the new one."""
    earlier = stored.settings
    if not earlier or earlier.network_settings.encoders:
        return False
    network, was = settings.network_settings, earlier.network_settings
    return any(getattr(network, key) != getattr(was, key) for key in _OF_THE_SHAPE)


def carried(
    name: str, stored: Checkpoint, spec: BehaviorSpec, settings: BehaviorSettings, template: object
) -> Checkpoint:
    """The checkpoint, with tensors that fit this game. `template` is an untrained tree for it.

    One of ML-Agents does not name its sensors, and is returned as it is.
    """
    old, earlier = stored.spec, stored.settings
    if not (old and earlier):
        return stored
    matches = matching.match_sensors(old, spec, settings.changed_observations)
    is_moved = any(index != match.earlier for index, match in matches.items())
    if old == spec and not is_moved:
        return stored
    before, now = old.actions, spec.actions
    shares_actions = (before.continuous and now.continuous) or (before.branches and now.branches)
    both = f"It was trained with {old}, and '{name}' has {spec}."
    if not (matches and shares_actions):
        what = "kind of action" if matches else "sensor"
        raise CheckpointError(f"{stored.path} shares no {what} with this game. {both}")
    if settings.network_settings.encoders or earlier.network_settings.encoders:
        raise CheckpointError(
            f"{stored.path} cannot be carried into a changed game with your own encoders. {both}"
        )
    if _has_hypernetwork(old, earlier) != _has_hypernetwork(spec, settings):
        raise CheckpointError(
            f"{stored.path} has other layers than this game needs, because only one of the two has "
            f"a goal signal with `goal_conditioning_type: hyper`. {both}"
        )
    lines = "\n  ".join(matching.describe(old, spec, matches))
    log.info("'%s' has changed since %s was trained:\n  %s", name, stored.path, lines)
    rearranger = Rearranger(old, spec, matches, settings)
    return stored._replace(
        tensors=rearranger.rearranged(stored.tensors, checkpoint.named(template))
    )


def _has_hypernetwork(spec: BehaviorSpec, settings: BehaviorSettings) -> bool:
    has_goal = any(each.goal and each.size and len(each.shape) != 2 for each in spec.observations)
    is_wanted = settings.network_settings.goal_conditioning_type == "hyper"
    return has_goal and is_wanted and not settings.traits.normed_network
