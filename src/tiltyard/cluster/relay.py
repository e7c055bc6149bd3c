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
from multiprocessing.connection import Client
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from ray.exceptions import ActorDiedError, ActorUnschedulableError

from tiltyard.cluster import messages, ray_actor
from tiltyard.cluster.relay_process import KEY_VARIABLE

_CLOSE_S = 15.0  # for a worker to stop its games
_CONNECT_S = 5.0
_POLL_NODES_S = 1.0
_PIECE_BYTES = 2**25  # of a file, in one object
_OUTSIDE = "This machine is not one of its nodes"


def main() -> None:
    """Join the cluster, and carry out the trainer's requests until it sends None."""
    address, scratch, trainer = sys.argv[1:]
    pipe = Client(trainer, authkey=os.environ.pop(KEY_VARIABLE).encode())
    os.chdir(scratch)  # Ray puts this folder first on the path of every worker
    try:
        _connect(address)
    except Exception as error:
        pipe.send(messages.RelayEnded(str(error).strip() or type(error).__name__))
        return
    relay = _Relay(pipe)
    try:
        with suppress(EOFError):  # the trainer has died
            for message in iter(pipe.recv, None):
                relay.handle(message)
        relay.wait_for_stops()
    finally:
        ray.shutdown()


def _connect(address: str) -> None:
    options: dict[str, Any] = {}
    if address == "local":
        options = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    elif address != "auto":  # Ray would try for many minutes
        parts = urlsplit(f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 0), _CONNECT_S).close()
        if not any(str(p.info["name"]).startswith("raylet") for p in psutil.process_iter(["name"])):
            raise ConnectionError(_OUTSIDE)
    ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    # Ray also takes in a container that sees a node's files. No worker could call back to that.
    node_id = ray.get_runtime_context().get_node_id()
    node = next(each for each in ray.nodes() if each["NodeID"] == node_id)
    if not _is_here(node["NodeManagerAddress"], node["NodeManagerPort"]):
        raise ConnectionError(_OUTSIDE)


def _is_here(host: str, port: int) -> bool:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.socket(family) as ours:
        ours.bind((host, 0))
        return True
    with suppress(OSError), socket.create_connection(("localhost", port), _CONNECT_S):
        return True  # under the address of a router that forwards to it
    return False


class _Relay:
    """Turns the trainer's requests into calls of Ray, and their results into events."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()  # for sending
        ray.cloudpickle.register_pickle_by_value(ray_actor)
        self._actor_class = ray.remote(ray_actor.JobActor)
        self._release = ray_actor.release()
        self._trainer_node = ray.get_runtime_context().get_node_id()
        self._workers: dict[int, tuple[Any, deque[Future[Any]]]] = {}
        self._objects: dict[int, Any] = {}
        self._files: dict[str, list[Any]] = {}  # by name: the pieces
        self._stopping: list[threading.Thread] = []
        threading.Thread(target=self._watch_nodes, daemon=True).start()

    def handle(self, message: object) -> None:
        match message:
            case messages.StartWorker(worker, factory, cpus, restarts, excluded):
                selector = {"ray.io/node-id": f"!in({','.join(excluded)})"} if excluded else None
                actor = self._actor_class.options(
                    num_cpus=cpus,
                    max_restarts=restarts,
                    scheduling_strategy="SPREAD",
                    label_selector=selector,
                ).remote(self._release, factory, self._files, self._trainer_node)
                self._workers[worker] = actor, deque()
            case messages.Request(worker, request, objects):
                actor, calls = self._workers[worker]
                method = actor.work.options(max_task_retries=-1) if request is None else actor.work
                call = method.remote(request, objects, *map(self._objects.get, objects)).future()
                calls.append(call)
                call.add_done_callback(lambda _: self._send_results(worker, calls))
            case messages.StopWorker(worker, gracefully):
                actor, _ = self._workers.pop(worker)
                thread = threading.Thread(target=_stop, args=(actor, gracefully))
                thread.start()
                self._stopping = [*filter(threading.Thread.is_alive, self._stopping), thread]
            case messages.PutObject(object_id, None):
                del self._objects[object_id]
            case messages.PutObject(object_id, data):
                self._objects[object_id] = ray.put(data)
            case messages.UploadFile(path):
                with path.open("rb") as file:
                    pieces = iter(lambda: file.read(_PIECE_BYTES), b"")
                    self._files[path.name] = list(map(ray.put, pieces))
                path.unlink()

    def wait_for_stops(self) -> None:
        for thread in self._stopping:
            thread.join()

    def _send_results(self, worker: int, calls: deque[Future[Any]]) -> None:
        """They go in the order of the requests, though a small reply can overtake a large one."""
        with self._lock:
            while calls and calls[0].done():
                call = calls.popleft()
                if error := call.exception():
                    for_good = isinstance(error, ActorDiedError | ActorUnschedulableError)
                    self._send(messages.WorkerLost(worker, for_good))
                else:
                    self._send(messages.Response(worker, **call.result()))

    def _watch_nodes(self) -> None:
        sent = None
        while True:
            with suppress(Exception):  # without the head, Ray soon ends this process
                alive = {
                    node["NodeID"]: messages.Node(
                        f"{node['NodeManagerAddress']} ({node['NodeManagerHostname']})",
                        node["Resources"].get("CPU", 0),
                    )
                    for node in ray.nodes()
                    if node["Alive"]
                }
                if alive != sent:
                    sent = alive
                    with self._lock:
                        self._send(messages.Nodes(alive))
            time.sleep(_POLL_NODES_S)

    def _send(self, event: object) -> None:
        with suppress(OSError):  # the trainer has gone, which also ends its requests
            self._pipe.send(event)


def _stop(actor: Any, gracefully: bool) -> None:
    if gracefully:
        ray.wait([actor.close.remote()], timeout=_CLOSE_S)
    ray.kill(actor)
