"""Refusing networks and buffers that cannot fit, before they are made."""

from collections.abc import Callable

import psutil

from tiltyard.config.behavior import BehaviorSettings, LearnedSignal
from tiltyard.config.trainers import OnPolicySettings
from tiltyard.core import limits
from tiltyard.core.errors import ConfigError
from tiltyard.core.specs import BehaviorSpec
from tiltyard.learn.algorithms.auto import defaults
from tiltyard.learn.buffers.table import Table
from tiltyard.nets.counting import WEIGHT_BYTES, Counter, count_actor, count_weights, sizes
from tiltyard.nets.models import Actor

_COPIES_STORED = 4  # of a weight in a checkpoint: itself, Adam's two moments, and at most a target
_COPIES_TO_LEARN = 12  # those before an update, after it, and for its gradients or for a save
_VALUES_A_UNIT = 3  # that a gradient needs, for each unit and each row of a minibatch
_LAYER_BYTES = 3 * 10**6  # to compile the update of a layer, however small it is
_ORDER_BYTES = 24  # for each step and epoch, while the order of the minibatches is made


def check_networks(
    build: Callable[[Counter], object], spec: BehaviorSpec, settings: BehaviorSettings
) -> None:
    """`build` makes all that a behavior learns."""
    network, hyper = settings.network_settings, settings.hyperparameters
    actor = count_actor(lambda counter: Actor(counter, spec, settings), network)
    named = [sizes(network)]
    named += [f"{name} ({getattr(hyper, name)})" for name in settings.traits.size_settings]
    for name, signal in settings.reward_signals.active.items():
        if isinstance(signal, LearnedSignal):
            named.append(f"{name}'s {sizes(signal.network_settings)}")
    remedy = f"Lower {', or '.join(named)}, or use smaller observations"
    room = limits.CHECKPOINT_BYTES // _COPIES_STORED
    weights = count_weights(build, "its networks", room, _COPIES_TO_LEARN, remedy)

    batch_size = defaults.batch_size(spec, settings)
    units = network.hidden_units * max(network.num_layers, 1)
    values = _COPIES_TO_LEARN * weights + _VALUES_A_UNIT * batch_size * units
    remedy = f"Lower batch_size ({batch_size}), or {sizes(network)}"
    compiling = _LAYER_BYTES * network.num_layers
    _check_memory("an update", WEIGHT_BYTES * values + compiling, remedy)

    if rules := settings.self_play:
        snapshots = min(rules.window, settings.max_steps // rules.save_steps + 1)
        remedy = f"Lower self_play's window ({rules.window}), or {sizes(network)}"
        stored = WEIGHT_BYTES * (_COPIES_STORED * weights + snapshots * actor)
        if stored > limits.CHECKPOINT_BYTES:
            raise ConfigError(
                f"a checkpoint with its snapshots would take {stored / 1e9:,.1f} GB, and the limit "
                f"is {limits.CHECKPOINT_BYTES / 1e9:,.1f} GB. {remedy}"
            )
        _check_memory("saving its snapshots", 3 * stored, remedy)


def check_rollout(spec: BehaviorSpec, settings: BehaviorSettings) -> None:
    """The buffer of PPO or POCA is there twice while it grows, and while an update runs."""
    hyper, memory_size = settings.hyperparameters, settings.network_settings.memory_size
    assert isinstance(hyper, OnPolicySettings)
    steps, step_bytes = max(hyper.buffer_size, hyper.batch_size), Table.row_bytes(spec, memory_size)
    remedy = f"Lower buffer_size ({hyper.buffer_size}) or batch_size ({hyper.batch_size})"
    if memory_size:
        remedy += f" or memory_size ({memory_size})"
    _check_memory(
        f"its buffer, with steps of {step_bytes:,} bytes,", 2 * steps * step_bytes, remedy
    )
    remedy = f"Lower num_epoch ({hyper.num_epoch}) or buffer_size ({hyper.buffer_size})"
    _check_memory("an update", _ORDER_BYTES * steps * hyper.num_epoch, remedy)


def _check_memory(what: str, needed: int, remedy: str) -> None:
    free = psutil.virtual_memory().available
    if needed > free:
        raise ConfigError(
            f"{what} needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of memory are free. "
            f"{remedy}"
        )
