"""Nested timers and gauges for a script's own code. Each thread has a tree of its own."""

import functools
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, TypeVar

TIMER_FORMAT_VERSION = "0.1.0"

P = ParamSpec("P")
R = TypeVar("R")


@dataclass
class TimerNode:
    """The seconds and the calls of one timer, and the timers inside it."""

    total: float = 0.0
    count: int = 0
    is_parallel: bool = False
    children: dict[str, "TimerNode"] = field(default_factory=dict)

    def get_child(self, name: str) -> "TimerNode":
        return self.children.setdefault(name, TimerNode())

    def add_time(self, elapsed: float) -> None:
        self.total += elapsed
        self.count += 1

    def merge(
        self, other: "TimerNode", root_name: str | None = None, is_parallel: bool = True
    ) -> None:
        """Add another tree to this node, or to its child `root_name`."""
        node = self.get_child(root_name) if root_name else self
        node.total += other.total
        node.count += other.count
        node.is_parallel |= is_parallel
        for name, child in other.children.items():
            node.merge(child, name, is_parallel)


@dataclass
class GaugeNode:
    """The latest, the smallest and the largest value of one gauge."""

    value: float
    min_value: float = float("inf")
    max_value: float = float("-inf")
    count: int = 0

    def __post_init__(self) -> None:
        if not self.count:
            self.update(self.value)

    def update(self, new_value: float) -> None:
        self.merge(GaugeNode(new_value, new_value, new_value, 1))

    def merge(self, other: "GaugeNode") -> None:
        self.value = other.value
        self.count += other.count
        self.min_value = min(self.min_value, other.min_value)
        self.max_value = max(self.max_value, other.max_value)

    def as_dict(self) -> dict[str, float]:
        return {
            "value": self.value,
            "min": self.min_value,
            "max": self.max_value,
            "count": self.count,
        }


class TimerStack:
    """One thread's tree of timers, the timers that are running now, and its gauges."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.root = TimerNode()
        self.start_time = time.perf_counter()
        self.stack = [self.root]
        self.gauges: dict[str, GaugeNode] = {}
        self.metadata = {
            "timer_format_version": TIMER_FORMAT_VERSION,
            "start_time_seconds": str(int(time.time())),
            "python_version": sys.version,
            "command_line_arguments": " ".join(sys.argv),
        }

    def push(self, name: str) -> TimerNode:
        self.stack.append(self.stack[-1].get_child(name))
        return self.stack[-1]

    def pop(self) -> None:
        if len(self.stack) > 1:  # it may have been reset inside a timer
            self.stack.pop()

    def get_root(self) -> TimerNode:
        self.root.total = time.perf_counter() - self.start_time
        self.root.count = 1
        return self.root

    def get_timing_tree(self, node: TimerNode | None = None) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        if node is None:
            node = self.get_root()
            ended = {"end_time_seconds": str(int(time.time()))}
            tree = {"name": "root", "metadata": self.metadata | ended}
            if self.gauges:
                tree["gauges"] = {name: gauge.as_dict() for name, gauge in self.gauges.items()}
        own = max(node.total - sum(child.total for child in node.children.values()), 0.0)
        tree |= {"total": node.total, "count": node.count, "self": own}
        if node.is_parallel:
            tree["is_parallel"] = True
        if node.children:
            tree["children"] = {name: self.get_timing_tree(c) for name, c in node.children.items()}
        return tree

    def set_gauge(self, name: str, value: float) -> None:
        if value == value:  # and so not NaN
            merge_gauges({name: GaugeNode(value)}, self)

    def add_metadata(self, key: str, value: str) -> None:
        self.metadata[key] = value


_stacks: dict[int | None, TimerStack] = defaultdict(TimerStack)


def _stack(given: TimerStack | None) -> TimerStack:
    return given or _stacks[threading.get_ident()]


def get_timer_stack_for_thread(t: threading.Thread) -> TimerStack | None:
    return _stacks.get(t.ident)


@contextmanager
def hierarchical_timer(name: str, timer_stack: TimerStack | None = None) -> Iterator[TimerNode]:
    """Time a block, as a child of the timer that is running."""
    stack = _stack(timer_stack)
    node = stack.push(name)
    started = time.perf_counter()
    try:
        yield node
    finally:
        node.add_time(time.perf_counter() - started)
        stack.pop()


def timed(func: Callable[P, R]) -> Callable[P, R]:
    """Time each call of a function, under its name."""

    @functools.wraps(func)
    def timing(*args: P.args, **kwargs: P.kwargs) -> R:
        with hierarchical_timer(func.__qualname__):
            return func(*args, **kwargs)

    return timing


def set_gauge(name: str, value: float, timer_stack: TimerStack | None = None) -> None:
    _stack(timer_stack).set_gauge(name, value)


def merge_gauges(gauges: Mapping[str, GaugeNode], timer_stack: TimerStack | None = None) -> None:
    own = _stack(timer_stack).gauges
    for name, gauge in gauges.items():
        if name in own:
            own[name].merge(gauge)
        else:
            own[name] = replace(gauge)


def add_metadata(key: str, value: str, timer_stack: TimerStack | None = None) -> None:
    _stack(timer_stack).add_metadata(key, value)


def get_timer_tree(timer_stack: TimerStack | None = None) -> dict[str, Any]:
    return _stack(timer_stack).get_timing_tree()


def get_timer_root(timer_stack: TimerStack | None = None) -> TimerNode:
    return _stack(timer_stack).get_root()


def reset_timers(timer_stack: TimerStack | None = None) -> None:
    _stack(timer_stack).reset()
