"""Copies of a Python game in worker processes, as one source of steps."""

import contextlib
import faulthandler
import logging
import math
import multiprocessing
import pickle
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
from tiltyard.core.user_code import blaming
from tiltyard.envs import schemes
from tiltyard.envs.clock import TICK_S, Clock
from tiltyard.envs.commands import CommandQueue
from tiltyard.envs.local import execute
from tiltyard.envs.process_guard import ProcessGuard, kill_process_tree
from tiltyard.envs.restarts import RestartBudget
from tiltyard.envs.waiting import ready_pipes
from tiltyard.wire.channels import SideChannel

_EXIT_S = 5.0
_MAIN_ADVICE = (
    " If a script calls tiltyard.train, it must do so under `if __name__ == '__main__':`."
)


@dataclass
class _Worker:
    """The subprocess that runs one game."""

    process: BaseProcess
    handle: psutil.Process
    pipe: Any
    has_played: bool  # this process, or the one that it replaces
    deadline: float = math.inf  # for its report, while it is working on a command
    specs: dict[str, BehaviorSpec] = field(default_factory=dict)

    def stop(self, grace: float) -> None:
        self.pipe.close()
        self.process.join(grace)
        kill_process_tree(self.handle)
        self.process.join()


class Workers:
    """`Games` for a Python game, with one subprocess for each copy. `name` is `--env`."""

    def __init__(
        self, name: str, env: EnvSettings, side_channels: Sequence[SideChannel], first: int = 0
    ) -> None:
        scheme = schemes.parse(name)
        self._scheme = pickle.dumps(scheme)
        self._env = env
        self._first = first
        self.count = 1 if scheme.vectorized else env.num_envs
        self._commands = CommandQueue(self.count, side_channels, first)
        self._budgets = [RestartBudget(env) for _ in range(self.count)]
        self._clock = Clock()
        self._guard = ProcessGuard()
        self._workers = [self._launch(game, has_played=False) for game in range(self.count)]
        self._started = False

    def receive(self) -> list[Report]:
        if not self._started:
            self._started = True
            for game in range(self.count):
                self.send(game, {})
        busy = [worker.pipe for worker in self._workers if worker.deadline < math.inf]
        ready = ready_pipes(busy, TICK_S)
        self._clock.tick()
        reports = []
        for game, worker in enumerate(self._workers):
            if worker.pipe in ready:
                reports += self._read(game, worker)
            elif self._clock.now > worker.deadline:
                advice = "If it is only slow, raise --timeout-wait."
                self._fail(game, f"sent nothing for {self._env.timeout_wait} s. {advice}")
        return reports

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        worker = self._workers[game]
        with contextlib.suppress(OSError):  # it has ended, and the next `receive` says why
            worker.pipe.send(self._commands.command(game, actions))
        worker.deadline = self._clock.now + self._env.timeout_wait

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._commands.configure(parameters, reset)

    def close(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
        deadline = time.monotonic() + _EXIT_S
        for worker in self._workers:
            worker.stop(max(deadline - time.monotonic(), 0))
        self._guard.close()

    def _launch(self, game: int, has_played: bool) -> _Worker:
        context = multiprocessing.get_context("spawn")  # a process with JAX in it must not fork
        ours, theirs = context.Pipe()
        process = context.Process(
            target=_work, args=(theirs, self._scheme, self._env, self._first + game), daemon=True
        )
        process.start()
        theirs.close()
        assert process.pid
        return _Worker(process, self._guard.watch(process.pid), ours, has_played)

    def _read(self, game: int, worker: _Worker) -> list[Report]:
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(1)
            advice = "" if worker.has_played else _MAIN_ADVICE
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
        worker.deadline = math.inf
        report.game = game
        report.specs = worker.specs
        return [self._commands.route(report)]

    def _fail(self, game: int, problem: str, details: str = "") -> None:
        """Restart a game that has worked before. Any other would only fail again."""
        worker = self._workers[game]
        problem = f"Game {self._first + game} {problem}"
        worker.stop(0)
        if not worker.has_played:
            raise GameError(problem)
        self._budgets[game].restart_or_raise(problem, details)
        self._workers[game] = self._launch(game, has_played=True)
        self._commands.restart(game)
        self.send(game, {})


def _work(pipe: Any, pickled: bytes, env: EnvSettings, copy: int) -> None:
    """The subprocess's loop. It ends when the pipe closes, as it does if the trainer is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the trainer, which saves first
    with contextlib.suppress(RuntimeError):  # there is no stderr to tell of a crash
        faulthandler.enable()
    sent: set[str] = set()  # each behavior's spec is sent only once
    warnings = SimpleQueue[logging.LogRecord]()  # of the runtime, for the trainer to show
    logger = logging.getLogger("tiltyard")
    logger.addHandler(QueueHandler(warnings))
    logger.propagate = False
    seed = (env.seed + copy) % 2**31
    with contextlib.suppress(EOFError, OSError):
        try:
            with blaming():
                scheme: schemes.PythonScheme = pickle.loads(pickled)
            with contextlib.closing(scheme.open_game(env, seed, copy, render=False)) as game:
                while True:
                    report = execute(game, pipe.recv())
                    report.specs = {k: spec for k, spec in report.specs.items() if k not in sent}
                    sent.update(report.specs)
                    while not warnings.empty():
                        pipe.send(warnings.get())
                    pipe.send(report)
        except (TiltyardError, GameQuit) as error:
            error.add_note("In the worker:\n" + traceback.format_exc())  # for --debug
            pipe.send(error)
