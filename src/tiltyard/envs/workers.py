"""Copies of a Python game in worker processes, as one source of steps."""

import contextlib
import faulthandler
import logging
import multiprocessing
import signal
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from logging.handlers import QueueHandler
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any

import psutil

from tiltyard.config.run import EnvSettings
from tiltyard.core.errors import GameError, TiltyardError
from tiltyard.core.games import GameQuit
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Report, Sampler
from tiltyard.envs.clock import TICK_S, Clock
from tiltyard.envs.local import CommandQueue, obey
from tiltyard.envs.named import is_foreign, open_game
from tiltyard.envs.process_guard import ProcessGuard, kill_family
from tiltyard.envs.restarts import RestartBudget
from tiltyard.envs.waiting import ready_pipes
from tiltyard.wire.channels import SideChannel

_EXIT_S = 5.0
_GUARD = " If a script calls tiltyard.train, it must do so under `if __name__ == '__main__':`."


@dataclass
class _Worker:
    process: BaseProcess
    handle: psutil.Process
    pipe: Any
    has_played: bool  # in this life or an earlier one
    asked_at: float | None = None  # when it was given the command that it is working on
    specs: dict[str, BehaviorSpec] = field(default_factory=dict)

    def end(self, grace: float) -> None:
        self.pipe.close()
        self.process.join(grace)
        kill_family(self.handle)
        self.process.join()


class Workers:
    def __init__(
        self, name: str, env: EnvSettings, side_channels: Sequence[SideChannel], first: int = 0
    ) -> None:
        self._name, self._env, self._first = name, env, first
        self.count = 1 if is_foreign(name) else env.num_envs
        self._commands = CommandQueue(self.count, side_channels, first)
        self._budgets = [RestartBudget(env) for _ in range(self.count)]
        self._clock, self._guard = Clock(), ProcessGuard()
        self._workers = [self._launch(game, has_played=False) for game in range(self.count)]
        self._started = False

    def receive(self) -> list[Report]:
        if not self._started:
            self._started = True
            for game in range(self.count):
                self.send(game, {})
        asked = [
            (game, w, w.asked_at) for game, w in enumerate(self._workers) if w.asked_at is not None
        ]
        ready, reports = ready_pipes([worker.pipe for _, worker, _ in asked], TICK_S), []
        self._clock.tick()
        for game, worker, asked_at in asked:
            if worker.pipe in ready:
                reports += self._read(game, worker)
            elif self._clock.now - asked_at > (seconds := self._env.timeout_wait):
                advice = "If it is only slow, raise --timeout-wait."
                self._fail(game, f"sent nothing for {seconds} s. {advice}")
        return reports

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        worker = self._workers[game]
        with contextlib.suppress(OSError):  # it has ended, and the next `receive` says why
            worker.pipe.send(self._commands.command(game, actions))
        worker.asked_at = self._clock.now

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._commands.configure(parameters, reset)

    def close(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
        deadline = time.monotonic() + _EXIT_S
        for worker in self._workers:
            worker.end(max(deadline - time.monotonic(), 0))
        self._guard.close()

    def _launch(self, game: int, has_played: bool) -> _Worker:
        context = multiprocessing.get_context("spawn")  # a process with JAX in it must not fork
        ours, theirs = context.Pipe()
        process = context.Process(
            target=_work, args=(theirs, self._name, self._env, self._first + game), daemon=True
        )
        process.start()
        theirs.close()
        handle = psutil.Process(process.pid)
        self._guard.watch(handle.pid)
        return _Worker(process, handle, ours, has_played)

    def _read(self, game: int, worker: _Worker) -> list[Report]:
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(1)
            advice = _GUARD * (not worker.has_played)
            self._fail(game, f"ended with status {worker.process.exitcode}.{advice}")
            return []
        if isinstance(message, logging.LogRecord):  # its report follows
            logging.getLogger(message.name).handle(message)
            return []
        if isinstance(message, Exception):
            if isinstance(message, GameQuit) or not worker.has_played:
                raise message
            self._fail(game, "failed.", f"\n{message}")
            return []
        report: Report = message
        worker.specs |= report.specs
        worker.has_played |= bool(report.decisions) and not report.after_reset
        report.game, report.specs, worker.asked_at = game, worker.specs, None
        return [self._commands.route(report)]

    def _fail(self, game: int, problem: str, details: str = "") -> None:
        """Restart a game that has worked before. Any other would only fail again."""
        worker, problem = self._workers[game], f"Game {self._first + game} {problem}"
        worker.end(0)
        if not worker.has_played:
            raise GameError(problem)
        self._budgets[game].restart_or_raise(problem, details)
        self._workers[game] = self._launch(game, has_played=True)
        self._commands.start_over(game)
        self.send(game, {})


def _work(pipe: Any, name: str, env: EnvSettings, copy: int) -> None:
    """Ends when the pipe closes, which it also does if the trainer is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the trainer, which saves first
    with contextlib.suppress(RuntimeError):  # there is no stderr to tell of a crash
        faulthandler.enable()
    told: set[str] = set()
    warnings = SimpleQueue[logging.LogRecord]()  # of the runtime, for the trainer to show
    logger = logging.getLogger("tiltyard")
    logger.addHandler(QueueHandler(warnings))
    logger.propagate = False
    with contextlib.suppress(EOFError, OSError):
        try:
            with contextlib.closing(open_game(name, env, copy)) as game:
                while True:
                    report = obey(game, pipe.recv())
                    report.specs = {k: spec for k, spec in report.specs.items() if k not in told}
                    told.update(report.specs)
                    while not warnings.empty():
                        pipe.send(warnings.get())
                    pipe.send(report)
        except (TiltyardError, GameQuit) as error:
            error.add_note("In the worker:\n" + traceback.format_exc())  # for --debug
            pipe.send(error)
