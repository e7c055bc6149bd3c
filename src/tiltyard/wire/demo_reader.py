"""Reads `.demo` files of every release of ML-Agents, whether they were finished or not."""

import io
import logging
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import psutil
from google.protobuf.message import DecodeError

from tiltyard.core import limits
from tiltyard.core.errors import ConfigError, GameError
from tiltyard.core.specs import ActionSpec, BehaviorSpec, Release
from tiltyard.core.steps import Bools, Demonstration, Floats, Steps
from tiltyard.wire import messages, requests
from tiltyard.wire.demo import API_VERSION, read_header, read_message
from tiltyard.wire.legacy import demo_records
from tiltyard.wire.messages import Message

log = logging.getLogger(__name__)

Order = Literal["recorder", "aligned"]
"""An action is stored with the record after its observation, or with that observation itself."""

_BATCH_SIZE = 4096  # records that are decoded together


class DemoFile(NamedTuple):
    """The contents of a `.demo` file, before its records are decoded."""

    path: Path
    name: str
    key: str  # of the behavior
    spec: BehaviorSpec  # as the file describes it, which leaves out the actions of extra actuators
    pairs: list[bytes]  # a record and an action each. Parsed, each would take a kilobyte
    by_recorder: bool  # it has the marks of a file that no script has rewritten

    @property
    def order(self) -> Order:
        """Detect the order. In the recorder's order, each episode begins with an action of 0."""
        if self.by_recorder:
            return "recorder"
        begins_episode = True
        for pair in _parsed(self.pairs):
            if begins_episode and any(_action_values(pair)):
                return "aligned"
            begins_episode = pair.agent_info.done
        return "recorder" if _action_values(pair) else "aligned"  # aligning empties the last one

    @property
    def action_columns(self) -> int:
        """The number of values in a stored action."""
        return max(len(_action_values(pair)) for pair in _parsed(self.pairs[:2]))

    @property
    def stored_actions(self) -> Iterator[list[float]]:
        """The action that is stored with each record: its continuous values, then the discrete."""
        return map(_action_values, _parsed(self.pairs))

    @property
    def all_actions(self) -> ActionSpec:
        """The actions with those of extra actuators, whose branches end at the largest choice."""
        own = self.spec.actions
        if self.action_columns <= own.columns:
            return own
        actions = (pair.action_info for pair in _parsed(self.pairs))
        seen = {(len(each.continuous_actions) // 4, *each.discrete_actions) for each in actions}
        sizes, *choices = zip_longest(*seen, fillvalue=0)
        extra = tuple(max(column) + 1 for column in choices[len(own.branches) :])
        return ActionSpec(max(own.continuous, *sizes), own.branches + extra)

    def columns(self, spec: BehaviorSpec, order: Order | None) -> tuple[Steps, Bools, Floats]:
        """Return the n records, `done` [n], and the action [n, columns] that follows each record.

        The action is NaN where there is none. `spec` has the file's shapes and all of its actions.
        """
        size = 2 * len(self.pairs) * (spec.row_bytes + 4 * spec.actions.columns)
        free = psutil.virtual_memory().available
        if size > free:
            raise ConfigError(
                f"Loading {self.path} needs {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of "
                "memory are free."
            )
        infos = (pair.agent_info for pair in _parsed(self.pairs))
        batches = iter(lambda: list(islice(infos, _BATCH_SIZE)), [])
        try:
            limits.check_spec(self.key, spec)
            reader = requests.StepReader(self.key, spec)
            steps = Steps.join([reader.read(batch, ended=True) for batch in batches])
        except GameError as error:
            raise ConfigError(f"{self.path} is damaged. {error}") from error
        done = np.array([pair.agent_info.done for pair in _parsed(self.pairs)])
        action = np.full((len(done), spec.actions.columns), np.nan, np.float32)
        first = 1 if (order or self.order) == "recorder" else 0
        for row, values in enumerate(map(_action_values, _parsed(self.pairs[first:]))):
            if len(values) == action.shape[1] and not done[row]:
                action[row] = values
        return steps, done, action

    def demonstration(self, spec: BehaviorSpec, order: Order | None = None) -> Demonstration:
        """Decode the file for training. A step whose action is unusable ends its episode."""
        steps, done, action = self.columns(spec, order)
        reward = steps.reward + steps.group_reward
        if not all(np.isfinite(column).all() for column in (*steps.obs, reward)):
            raise ConfigError(f"{self.path} holds numbers that are not finite. Record it again.")
        indices = action[:, spec.actions.continuous :]  # nothing keeps a heuristic within bounds
        in_bounds = (indices >= 0) & (indices < spec.actions.branches)
        usable = np.isfinite(action).all(1) & in_bounds.all(1)
        last = np.append(done[:-1], True)
        unusable = np.flatnonzero(~usable & ~last)
        if unusable.size:
            log.warning(
                f"{self.path}: leaving out {unusable.size} steps whose action is missing or "
                f"outside its branch, first at record {unusable[0] + 1}."
            )
        action[~usable] = 0
        return Demonstration(
            obs=steps.obs,
            action=action,
            reward=reward,
            last=last | ~usable,
            terminated=done & ~steps.interrupted,
            action_mask=steps.action_mask,
        )


def read(path: Path, release: Release = None) -> DemoFile:
    """Read a file. The layout of uncompressed images depends on `release`, the game's package."""
    try:
        if path.stat().st_size > limits.DEMO_BYTES:
            raise ConfigError(f"{path} is larger than a demonstration may be (4 GiB).")
        return _parse(path, io.BytesIO(path.read_bytes()), release)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except (DecodeError, GameError, ValueError) as error:
        raise ConfigError(f"{path} is damaged, or is not a demonstration.") from error


def _parse(path: Path, data: io.BytesIO, release: Release) -> DemoFile:
    meta, brain = read_header(data)
    if meta is None or brain is None:
        raise ValueError("no header")
    if meta.api_version > API_VERSION:
        raise ConfigError(
            f"{path} is a demonstration of version {meta.api_version}, which is unknown."
        )
    start = data.tell()
    first = read_message(messages.classes().AgentInfoActionPair, data)
    data.seek(start)
    is_legacy = not (first and first.agent_info.observations)
    if is_legacy:
        old_records = _messages(demo_records.classes().Record, data)
        records: Iterator[Message] = (demo_records.as_pair(each, brain) for each in old_records)
    else:
        records = _messages(messages.classes().AgentInfoActionPair, data)
    count = meta.number_steps  # 0 if the file was never finished
    pairs = [record.SerializeToString() for record in islice(records, count or None)]
    if len(pairs) < count:
        raise ConfigError(
            f"{path} is damaged: only {len(pairs):,} of its {count:,} records can be read. "
            "Copy it again."
        )
    if not pairs:
        raise ConfigError(f"{path} has no records. Play for a while before the recording ends.")
    record = next(_parsed(pairs)).agent_info
    if not any(tuple(each.dimension_properties) == (1, 2, 2) for each in record.observations):
        release = (2, 0, 0)  # a later package declares its images as C,H,W
    elif release and release < (3,):
        release = (3, 0, 0)
    spec = requests.behavior_spec(brain.brain_name, record, requests.action_spec(brain), release)
    by_recorder = is_legacy or not count or bool(data.read(1))  # a copy of the header
    if not count:
        log.warning("%s was never finished. It has %d whole records.", path, len(pairs))
    return DemoFile(path, meta.demonstration_name, brain.brain_name, spec, pairs, by_recorder)


def _messages(kind: type[Message], data: io.BytesIO) -> Iterator[Message]:
    """Yield messages until the file ends, or until one is damaged."""
    while message := read_message(kind, data):
        yield message


def _parsed(pairs: list[bytes]) -> Iterator[Message]:
    return map(messages.classes().AgentInfoActionPair.FromString, pairs)


def _action_values(pair: Message) -> list[float]:
    """Return the continuous values and then the discrete ones."""
    action = pair.action_info
    packed = action.continuous_actions
    if not (packed or action.discrete_actions):
        packed = action.vector_actions_deprecated
    return [*np.frombuffer(packed, "<f4", len(packed) // 4).tolist(), *action.discrete_actions]
