"""A cluster in this process, in place of the relay and Ray. It is quick, and a seed repeats."""

import pickle
import queue
import time
from collections import Counter, deque
from contextlib import ExitStack
from dataclasses import dataclass, field

from tiltyard.cluster.messages import Answer, Ask, Fire, Hire, Lost, Node, Nodes, Put
from tiltyard.envs.local import LocalGames
from tiltyard.game.driven import DrivenGame
from tiltyard.training.ray.worker import Worker


@dataclass
class Actor:
    hire: Hire
    restarts: int
    node: str | None = None
    job: Worker | None = None
    asks: deque = field(default_factory=deque)


class Pretend:
    """Workers answer in turns. `script` has what happens after so many chunks."""

    current = None

    def __init__(self, make, nodes, script=None, broken=(), delay=0):
        """With `delay`, workers play with the weights of so many versions earlier."""
        Pretend.current, self.events = self, self
        self.make, self.nodes, self.script, self.broken = make, dict(nodes), script or {}, broken
        self.actors, self.objects, self.chunks, self.cut = {}, {}, [], set()
        self.versions, self.most_asks = deque(maxlen=delay + 1), 0
        self.ready = deque([self.census()])

    def census(self):
        return Nodes({name: Node(name, cpus) for name, cpus in self.nodes.items()})

    def join(self, node, cpus):
        self.nodes[node] = cpus
        self.ready.append(self.census())

    def kill(self, node, in_good_order=False):
        del self.nodes[node]
        self.ready.append(self.census())
        for worker, actor in self.actors.items():
            if actor.node == node:
                for_good = in_good_order or not actor.restarts
                self.ready += [Lost(worker, for_good)] * len(actor.asks)
                self.actors[worker] = Actor(actor.hire, actor.restarts - 1)

    def send(self, message):
        match message:
            case Hire(worker):
                self.actors[worker] = Actor(message, message.restarts)
            case Ask(worker, request, objects):
                asks = self.actors[worker].asks
                asks.append((request, {key: self.objects[key] for key in objects}))
                self.most_asks = max(self.most_asks, len(asks))
            case Fire(worker):
                del self.actors[worker]
            case Put(object_id, None):
                del self.objects[object_id]
            case Put(object_id, data):
                self.versions.append(data)
                self.objects[object_id] = self.versions[0]

    def get(self, timeout):
        self.script.pop(len(self.chunks), lambda _: None)(self)
        if self.ready:
            return self.ready.popleft()
        for worker, actor in self.actors.items():
            actor.node = actor.node or self.room_for(actor.hire)
            if actor.asks and actor.node and actor.node not in self.cut:
                self.actors[worker] = self.actors.pop(worker)  # to the back of the line
                return self.work(worker, actor, *actor.asks.popleft())
        time.sleep(timeout)
        raise queue.Empty

    def room_for(self, hire):
        free = Counter({node: n for node, n in self.nodes.items() if node not in hire.shunned})
        for actor in self.actors.values():
            free[actor.node] -= actor.hire.cpus
        return next((n for n, cpus in free.most_common() if n and cpus >= hire.cpus), None)

    def work(self, worker, actor, request, objects):
        if actor.node in self.broken:
            return Answer(worker, actor.node, None, "It is broken.")
        if request is None:
            return Answer(worker, actor.node, None, None)
        actor.job = actor.job or pickle.loads(actor.hire.job)(None, True)
        chunk = actor.job.work(pickle.loads(request), objects)
        self.chunks.append((actor.node, chunk))
        return Answer(worker, actor.node, pickle.dumps(chunk), None)

    def close(self, grace):
        pass


def start(options, games, bundle, logs, channel_ids, fetch, at_home):
    """In place of `worker.start`: one game for each worker, in this process."""
    seed = options.env_settings.seed
    game = LocalGames(DrivenGame(Pretend.current.make, seed + games.start))
    return Worker(game, games.start, seed, {}, [], ExitStack())
