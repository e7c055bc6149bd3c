"""Turns Ctrl-C and similar signals into a request to stop, so that no update or save is cut."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import Self

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, n)]
_CLOSE_EVENTS = (2, 5, 6)  # on Windows: closing the console, logging off and shutting down


class Interrupts:
    """A context manager that catches the signals. The first one sets `stop`.

    A second one raises `KeyboardInterrupt`, to get out of a game that hangs. Set `shielded` to
    prevent that, for example during a save.
    """

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.hurry = threading.Event()  # the system will end this process in a few seconds
        self.shielded = False
        self._exited = threading.Event()
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                self._catch(number, self._on_signal)
            # A terminal that closes sends this more than once. `nohup` has it ignored.
            if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
                self._catch(signal.SIGHUP, lambda *_: self.stop.set())
        if sys.platform == "win32":
            handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(self.on_console_event)
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
            self._undo.callback(ctypes.windll.kernel32.SetConsoleCtrlHandler, handler, False)
        return self

    def __exit__(self, *_: object) -> None:
        self._exited.set()
        self._undo.close()

    def on_console_event(self, event: int) -> bool:
        """Windows calls this on a thread of its own, and ends the process when it returns."""
        if event in _CLOSE_EVENTS:
            self.hurry.set()
            self.stop.set()
            self._exited.wait()
        return event in _CLOSE_EVENTS

    def _catch(self, number: int, handler: Callable[[int, FrameType | None], None]) -> None:
        previous = signal.signal(number, handler)
        self._undo.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)

    def _on_signal(self, _number: int, _frame: FrameType | None) -> None:
        if self.stop.is_set() and not self.shielded:
            self.shielded = True
            raise KeyboardInterrupt
        self.stop.set()
