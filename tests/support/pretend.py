"""A cluster in this process, in place of the relay and Ray. It is quick, and a seed repeats."""

import pickle
import time
from collections import Counter, deque
from contextlib import ExitStack
from dataclasses import dataclass, field

from tiltyard.cluster import ray_cluster
from tiltyard.cluster.messages import (
    Node,
    Nodes,
    PutObject,
    Request,
    Response,
    StartWorker,
    StopWorker,
    WorkerLost,
)
from tiltyard.envs.local import LocalGames
from tiltyard.game.driven import DrivenGame
from tiltyard.training.ray import worker as ray_worker
from tiltyard.training.ray.worker import Worker


@dataclass
class Actor:
    spec: StartWorker
    restarts: int
    node: str | None = None
    job: Worker | None = None
    requests: deque = field(default_factory=deque)


class Pretend:
    """Workers answer in turns. `script` has what happens after so many batches."""

    current = None

    def __init__(self, make, nodes, script=None, broken=(), delay=0):
        """With `delay`, workers play with the weights of so many versions earlier."""
        Pretend.current = self
        self.make, self.nodes, self.script, self.broken = make, dict(nodes), script or {}, broken
        self.actors, self.objects, self.batches, self.cut = {}, {}, [], set()
        self.versions, self.most_pending = deque(maxlen=delay + 1), 0
        self.ready = deque([self.nodes_event()])

    def nodes_event(self):
        return Nodes({name: Node(name, cpus) for name, cpus in self.nodes.items()})

    def join(self, node, cpus):
        self.nodes[node] = cpus
        self.ready.append(self.nodes_event())

    def kill(self, node, in_good_order=False):
        del self.nodes[node]
        self.ready.append(self.nodes_event())
        for worker, actor in self.actors.items():
            if actor.node == node:
                for_good = in_good_order or not actor.restarts
                self.ready += [WorkerLost(worker, for_good)] * len(actor.requests)
                self.actors[worker] = Actor(actor.spec, actor.restarts - 1)

    def send(self, message):
        match message:
            case StartWorker(worker):
                self.actors[worker] = Actor(message, message.restarts)
            case Request(worker, request, objects):
                requests = self.actors[worker].requests
                requests.append((request, {key: self.objects[key] for key in objects}))
                self.most_pending = max(self.most_pending, len(requests))
            case StopWorker(worker):
                del self.actors[worker]
            case PutObject(object_id, None):
                del self.objects[object_id]
            case PutObject(object_id, data):
                self.versions.append(data)
                self.objects[object_id] = self.versions[0]

    def receive(self, timeout):
        self.script.pop(len(self.batches), lambda _: None)(self)
        if self.ready:
            return self.ready.popleft()
        for worker, actor in self.actors.items():
            actor.node = actor.node or self.room_for(actor.spec)
            if actor.requests and actor.node and actor.node not in self.cut:
                self.actors[worker] = self.actors.pop(worker)  # to the back of the line
                return self.work(worker, actor, *actor.requests.popleft())
        time.sleep(timeout)
        return None

    def room_for(self, spec):
        free = Counter({node: n for node, n in self.nodes.items() if node not in spec.excluded})
        for actor in self.actors.values():
            free[actor.node] -= actor.spec.cpus
        return next((n for n, cpus in free.most_common() if n and cpus >= spec.cpus), None)

    def work(self, worker, actor, request, objects):
        if actor.node in self.broken:
            return Response(worker, actor.node, None, "It is broken.")
        if request is None:
            return Response(worker, actor.node, None, None)
        actor.job = actor.job or pickle.loads(actor.spec.factory)(None, True)
        batch = actor.job.work(pickle.loads(request), objects)
        self.batches.append((actor.node, batch))
        return Response(worker, actor.node, pickle.dumps(batch), None)

    def close(self, grace):
        pass


def start(options, games, bundle, logs, channel_ids, download, is_local):
    """In place of `worker.start`: one game for each worker, in this process."""
    seed = options.env_settings.seed
    game = LocalGames(DrivenGame(Pretend.current.make, seed + games.start))
    return Worker(game, games.start, seed, {}, [], ExitStack())


def install(monkeypatch, cluster):
    """Returns the flags of a run on this cluster."""
    monkeypatch.setattr(ray_worker, "start", start)
    monkeypatch.setattr(ray_cluster, "RelayProcess", lambda *_: cluster)
    return {"env": "echo", "ray_address": "local", "num_envs": 2}
