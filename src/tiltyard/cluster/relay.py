"""The process that is connected to Ray.

Ray ends such a process at once when its node or the head dies, and can keep it waiting for minutes
before that. So it is not the trainer's, which has a run to save.
"""

import logging
import os
import socket
import sys
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Any
from urllib.parse import urlsplit

import psutil
import ray
from ray.exceptions import ActorDiedError, ActorUnschedulableError

from tiltyard.cluster import messages, ray_actor
from tiltyard.cluster.messages import Answer, Ask, Failure, Fire, Hire, Lost, Node, Nodes, Put, Stow

CLOSING_S = 15.0  # for a worker to dismiss its games
_DIAL_S, _CENSUS_S = 5.0, 1.0
_OUTSIDE = "This machine is not one of its nodes"


def main() -> None:
    address, scratch = sys.argv[1:]
    # Ray prints, and its processes inherit our streams.
    orders, events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.chdir(scratch)  # Ray puts this folder first on the path of every worker
    inbox = messages.listen(orders)
    try:
        _connect(address)
    except Exception as error:
        messages.write(events, Failure(str(error).strip() or type(error).__name__))
        return
    relay = _Relay(events)
    try:
        while message := inbox.get():
            relay.obey(message)
        relay.wait_for_leavers()
    finally:
        ray.shutdown()


def _connect(address: str) -> None:
    own: dict[str, Any] = {}
    if address == "local":
        own = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    elif address != "auto":  # Ray would try for many minutes
        parts = urlsplit(f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 0), _DIAL_S).close()
        if not any(str(p.info["name"]).startswith("raylet") for p in psutil.process_iter(["name"])):
            raise ConnectionError(_OUTSIDE)
    ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **own)
    # Ray also takes in a container that sees a node's files. No worker could call back to that.
    home = ray.get_runtime_context().get_node_id()
    node = next(each for each in ray.nodes() if each["NodeID"] == home)
    if not _is_here(node["NodeManagerAddress"], node["NodeManagerPort"]):
        raise ConnectionError(_OUTSIDE)


def _is_here(host: str, port: int) -> bool:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.socket(family) as ours:
        ours.bind((host, 0))
        return True
    with suppress(OSError), socket.create_connection(("localhost", port), _DIAL_S):
        return True  # under the address of a router that forwards to it
    return False


class _Relay:
    def __init__(self, events: IO[bytes]) -> None:
        self._events, self._lock = events, threading.Lock()
        ray.cloudpickle.register_pickle_by_value(ray_actor)
        self._shell, self._release = ray.remote(ray_actor.Shell), ray_actor.release()
        self._home = ray.get_runtime_context().get_node_id()
        self._workers: dict[int, tuple[Any, deque[Future[Any]]]] = {}
        self._objects: dict[int, Any] = {}
        self._pieces: dict[int, Any] = {}
        self._leavers: list[threading.Thread] = []
        threading.Thread(target=self._count_nodes, daemon=True).start()

    def obey(self, message: object) -> None:
        match message:
            case Hire(worker, job, cpus, restarts, shunned):
                actor = self._shell.options(
                    num_cpus=cpus,
                    max_restarts=restarts,
                    scheduling_strategy="SPREAD",
                    label_selector={"ray.io/node-id": f"!in({','.join(shunned)})"}
                    if shunned
                    else None,
                ).remote(self._release, job, self._pieces, self._home)
                self._workers[worker] = actor, deque()
            case Ask(worker, request, objects):
                actor, calls = self._workers[worker]
                method = actor.work.options(max_task_retries=-1) if request is None else actor.work
                call = method.remote(request, objects, *map(self._objects.get, objects)).future()
                calls.append(call)
                call.add_done_callback(lambda _: self._pass_on(worker, calls))
            case Fire(worker, gently):
                leaver = threading.Thread(target=_end, args=(self._workers.pop(worker)[0], gently))
                leaver.start()
                self._leavers = [*filter(threading.Thread.is_alive, self._leavers), leaver]
            case Put(object_id, None):
                del self._objects[object_id]
            case Put(object_id, data):
                self._objects[object_id] = ray.put(data)
            case Stow(piece, path, start, size):
                with path.open("rb") as file:
                    file.seek(start)
                    self._pieces[piece] = ray.put(file.read(size))
                if start + size >= path.stat().st_size:
                    path.unlink()

    def wait_for_leavers(self) -> None:
        for leaver in self._leavers:
            leaver.join()

    def _pass_on(self, worker: int, calls: deque[Future[Any]]) -> None:
        """In order, though a small reply can overtake a large one."""
        with self._lock:
            while calls and calls[0].done():
                if error := (call := calls.popleft()).exception():
                    final = isinstance(error, ActorDiedError | ActorUnschedulableError)
                    self._tell(Lost(worker, for_good=final))
                else:
                    self._tell(Answer(worker, *call.result()))

    def _count_nodes(self) -> None:
        told = None
        while True:
            with suppress(Exception):  # without the head, Ray soon ends this process
                alive = {
                    node["NodeID"]: Node(
                        f"{node['NodeManagerAddress']} ({node['NodeManagerHostname']})",
                        node["Resources"].get("CPU", 0),
                    )
                    for node in ray.nodes()
                    if node["Alive"]
                }
                if alive != told:
                    with self._lock:
                        self._tell(Nodes(told := alive))
            time.sleep(_CENSUS_S)

    def _tell(self, message: object) -> None:
        with suppress(OSError):  # the trainer has gone, which also ends its orders
            messages.write(self._events, message)


def _end(actor: Any, gently: bool) -> None:
    if gently:
        ray.wait([actor.close.remote()], timeout=CLOSING_S)
    ray.kill(actor)
