"""Keeping NumPy's matrix products on the thread that asks for them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_changing = threading.Lock()  # the limit is one for the whole process


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS's own threads spin long after a product, on the cores of the game and the learner."""
    with _changing, _libraries().limit(limits=1):
        yield


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")
