"""Copies of a Python game in worker processes, as one source of steps."""

import contextlib
import multiprocessing
import signal
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from tiltyard.config.run import EnvSettings
from tiltyard.core.errors import GameError, TiltyardError
from tiltyard.core.games import GameQuit
from tiltyard.core.specs import BehaviorSpec
from tiltyard.core.steps import Actions, Report, Sampler
from tiltyard.envs.local import Mailroom, obey
from tiltyard.envs.python import PythonGame
from tiltyard.game.loading import load
from tiltyard.wire.channels import SideChannel

_POLL_S, _EXIT_S = 0.1, 5.0


@dataclass
class _Worker:
    process: BaseProcess
    pipe: Any
    asked_at: float | None = None  # when it was given the command that it is working on
    specs: dict[str, BehaviorSpec] = field(default_factory=dict)


class Workers:
    def __init__(self, name: str, env: EnvSettings, side_channels: Sequence[SideChannel]) -> None:
        self._mailroom, self._timeout = Mailroom(env.num_envs, side_channels), env.timeout_wait
        self._workers: list[_Worker] = []
        self._started = False
        context = multiprocessing.get_context("spawn")  # a process with JAX in it must not fork
        for game in range(env.num_envs):
            ours, theirs = context.Pipe()
            arguments = (
                theirs,
                name,
                game,
                (env.seed + game) % 2**31,
                env.num_areas,
                env.timeout_wait,
            )
            process = context.Process(target=_work, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._workers.append(_Worker(process, ours))

    def receive(self) -> list[Report]:
        if not self._started:
            self._started = True
            for game in range(len(self._workers)):
                self.send(game, {})
        ready, now = wait([worker.pipe for worker in self._workers], _POLL_S), time.monotonic()
        reports = []
        for game, worker in enumerate(self._workers):
            if worker.pipe in ready:
                reports.append(self._read(game, worker))
            elif worker.asked_at is not None and now - worker.asked_at > self._timeout:
                raise GameError(
                    f"Game {game} sent nothing for {self._timeout} s. "
                    "If it is only slow, raise --timeout-wait."
                )
        return reports

    def send(self, game: int, actions: Mapping[str, Actions]) -> None:
        worker = self._workers[game]
        with contextlib.suppress(OSError):  # it has ended, and the next `receive` says why
            worker.pipe.send(self._mailroom.command(game, actions))
        worker.asked_at = time.monotonic()

    def configure(self, parameters: Mapping[str, Sampler], reset: bool) -> None:
        self._mailroom.configure(parameters, reset)

    def close(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
        deadline = time.monotonic() + _EXIT_S
        for worker in self._workers:
            worker.process.join(max(deadline - time.monotonic(), 0))
            worker.process.kill()
            worker.process.join()

    def _read(self, game: int, worker: _Worker) -> Report:
        try:
            message = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(1)
            raise GameError(
                f"The process of game {game} ended with status {worker.process.exitcode}. If a "
                "script calls tiltyard.train, it must do so under `if __name__ == '__main__':`."
            ) from None
        if isinstance(message, Exception):
            raise message
        report: Report = message
        worker.specs |= report.specs
        report.game, report.specs, worker.asked_at = game, worker.specs, None
        return self._mailroom.route(report)


def _work(pipe: Any, name: str, copy: int, seed: int, num_areas: int, timeout: float) -> None:
    """Ends when the pipe closes, which it also does if the trainer is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the trainer, which saves first
    told: set[str] = set()
    with contextlib.suppress(EOFError, OSError):
        try:
            with contextlib.closing(PythonGame(load(name), seed, num_areas, timeout, copy)) as game:
                while True:
                    report = obey(game, pipe.recv())
                    report.specs = {k: spec for k, spec in report.specs.items() if k not in told}
                    told.update(report.specs)
                    pipe.send(report)
        except (TiltyardError, GameQuit) as error:
            error.add_note("In the worker:\n" + traceback.format_exc())  # for --debug
            pipe.send(error)
