"""Many copies of a game: the seeds of their parameters, and more than Windows can wait for."""

import multiprocessing
import select
from contextlib import ExitStack, closing
from multiprocessing import connection
from pathlib import Path

import pytest

import tiltyard
from tiltyard.cluster import ray_cluster
from tiltyard.config.load import load
from tiltyard.config.parameters import samplers
from tiltyard.core.steps import Sampler
from tiltyard.envs import waiting
from tiltyard.envs.commands import CommandQueue
from tiltyard.envs.sources import open_games
from tiltyard.envs.unity import server, unity_games
from tiltyard.training.ray import worker
from tiltyard.wire import channels
from tiltyard.wire.framing import frames

from support import free_ports, pretend, small
from support.client import TYPED, Editor, agent, brain
from support.games import Quiz, many

UNIFORM = {"sampler_type": "uniform", "sampler_parameters": {"min_value": 1, "max_value": 9}}
SEEDED = UNIFORM | {"sampler_parameters": UNIFORM["sampler_parameters"] | {"seed": 77}}
PARAMETERS = {"environment_parameters": {"a": UNIFORM, "b": UNIFORM, "given": SEEDED}}
DRAWING_GAME = """
from tiltyard.game import Agent, Behavior

def make(academy):
    academy.add(Drawer(Behavior("A", observations=3, continuous=1)))

class Drawer(Agent):
    def collect_observations(self, sensor):
        sensor.add(*[self.academy.parameters.get(name, 0) for name in ("a", "b", "given")])
"""


def seeds_in(messages):
    given = [channels.read_parameter(data) for to, data in messages if to == channels.PARAMETERS]
    return {name: sampler.seed for name, sampler in given}


def first_reports(games, options):
    """By game. Each is left waiting for its answer."""
    games.configure(samplers(options.final_parameters, options.env_settings.seed), reset=True)
    reports = {}
    while len(reports) < games.count:
        for report in games.receive():
            if report.decisions:
                reports[report.game] = report
            else:
                games.send(report.game, {})
    return reports


@pytest.mark.parametrize("seed", [0, 2**31 - 2])
def test_no_two_generators_of_a_run_share_a_seed(seed):
    unseeded = [Sampler("uniform", (0, 1), (seed + i) % 2**31, False) for i in (0, 1, 2, 999)]
    seeds = [
        sampler.for_copy(copy, restarts).seed
        for sampler in unseeded
        for copy in range(4096)
        for restarts in (0, 1, 511)
    ]
    assert len(set(seeds)) == len(seeds)
    assert 0 <= min(seeds) <= max(seeds) < 2**31


def test_workers_draw_their_own_values_by_their_number_in_the_run():
    Path("drawing.py").write_text(DRAWING_GAME)

    def draws(count, first):
        options = load(PARAMETERS, {"env": "drawing.py", "num_envs": count, "seed": 1})
        with closing(open_games(options, None, Path(), apart=True, first=first)) as games:
            reports = first_reports(games, options)
        return [reports[i].decisions["A?team=0"].obs[0][0].tolist() for i in range(count)]

    one, other = draws(2, first=0)
    assert len({*one[:2], *other[:2]}) == 4
    assert one[2] == other[2] > 0
    assert draws(1, first=1) == [other]


def test_a_restarted_worker_does_not_draw_its_values_again():
    commands = CommandQueue(1, ())
    commands.configure(samplers(load(PARAMETERS, {}).final_parameters, 1), reset=True)
    before = seeds_in(frames(commands.command(0, {}).messages))
    commands.restart(0)
    after = seeds_in(frames(commands.command(0, {}).messages))
    assert set(before.values()) & set(after.values()) == {77}


def test_players_get_their_own_seeds_and_new_ones_after_a_restart(monkeypatch):
    players = []

    class Threaded(Editor):
        """In place of a process."""

        exit_status = None

        def __init__(self, executable, port, *_, **__):
            super().__init__(port, self.play)
            players.append(self)

        def play(self, client):
            client.step({"A?team=0": [agent(0, [0])]}, [brain("A?team=0", 1)])
            self.exit_status = 7

        def output_tail(self):
            return ""

        def stop(self):
            pass

    monkeypatch.setattr(unity_games, "Player", Threaded)
    monkeypatch.setattr(unity_games, "_EXIT_S", 0)
    Path("Game").touch()
    options = load(PARAMETERS, {"env": "Game", "num_envs": 2, "seed": 1, "base_port": free_ports()})
    with closing(open_games(options, None, Path())) as games:
        first_reports(games, options)
        games.send(0, {})
        while not games.receive():
            pass
    given = [seeds_in(player.frames) for player in players]
    assert [seeds.pop("given") for seeds in given] == [77, 77, 77]
    assert len({seed for seeds in given for seed in seeds.values()}) == 6


@pytest.mark.parametrize("for_good", [False, True], ids=["by Ray", "by the trainer"])
def test_a_worker_that_is_restarted_on_a_cluster_gets_new_seeds(monkeypatch, for_good):
    seeds, work = [], worker.Worker.work

    def noting(self, request, objects):
        seeds.append(request.parameters["a"].seed)
        return work(self, request, objects)

    def move(cluster):
        cluster.join("b", 1)
        cluster.kill("a", for_good)

    cluster = pretend.Pretend(many(Quiz, continuous=1), {"a": 1}, {4: move})
    monkeypatch.setattr(worker, "start", pretend.start)
    monkeypatch.setattr(worker.Worker, "work", noting)
    monkeypatch.setattr(ray_cluster, "RelayProcess", lambda *_: cluster)
    tiltyard.train(small(400) | PARAMETERS, env="echo", ray_address="local", seed=1)
    assert len(set(seeds[:4])) == len(set(seeds[4:])) == 1
    assert seeds[0] != seeds[4]


def test_more_pipes_than_windows_can_wait_for(monkeypatch):
    wait = connection.wait

    def limited(pipes, timeout):
        assert len(pipes) <= 63
        return wait(pipes, timeout)

    monkeypatch.setattr(connection, "wait", limited)
    with ExitStack() as stack:
        pairs = [[stack.enter_context(end) for end in multiprocessing.Pipe()] for _ in range(100)]
        ours = [pair[0] for pair in pairs]
        assert waiting.ready_pipes(ours, 0.01) == []
        for number in (0, 63, 99):
            pairs[number][1].send(number)
        assert [pipe.recv() for pipe in waiting.ready_pipes(ours, 60)] == [0, 63, 99]


def test_workers_are_waited_for_in_batches(monkeypatch):
    sizes, wait = set(), connection.wait

    def noting(pipes, timeout):
        sizes.add(len(pipes))
        return wait(pipes, timeout)

    monkeypatch.setattr(connection, "wait", noting)
    monkeypatch.setattr(waiting, "_PIPES_AT_ONCE", 2)
    options = load(None, {"env": "echo", "num_envs": 3, "seed": 1})
    with closing(open_games(options, None, Path())) as games:
        assert set(first_reports(games, options)) == {0, 1, 2}
    assert max(sizes) == 2


def test_more_sockets_than_windows_can_select(monkeypatch):
    """With a limit of 2, as a real one needs more open files than some systems allow."""
    real = select.select

    def limited(readers, writers, others, timeout):
        assert 1 <= len(readers) <= 2
        return real(readers, writers, others, timeout)

    monkeypatch.setattr(select, "select", limited)
    monkeypatch.setattr(waiting, "_SOCKETS_AT_ONCE", 2)
    monkeypatch.setattr(waiting, "Selector", waiting.BatchedSelector)
    ports, large = range(free_ports(), free_ports() + 3), "x" * 3_000_000  # more than one write
    reply = TYPED.UnityMessage(header={"status": 200, "message": large}).SerializeToString()
    with closing(server.Server(None)) as listening:
        for port in ports:
            listening.listen(port)
        clients, served = [Editor(port, lambda _: None) for port in ports], []
        while len(served) < 2 * len(ports):  # a greeting is two calls
            for call in listening.poll(0.1):
                served.append(call.client.port)
                listening.answer(call, reply)
        while any(client._thread.is_alive() for client in clients):
            listening.poll(0.01)
    for client in clients:
        client.join()
    assert sorted(served) == sorted([*ports, *ports])
