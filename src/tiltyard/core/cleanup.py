"""Steps that must all be tried, such as those of the last save."""

from collections.abc import Callable
from contextlib import ExitStack


def run_all(*steps: Callable[[], object]) -> None:
    """Call each in order, even if an earlier one raises. The last error is then raised."""
    with ExitStack() as stack:
        for step in reversed(steps):
            stack.callback(step)
