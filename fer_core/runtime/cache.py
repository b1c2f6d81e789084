"""The store across a cluster. One actor on the driver's node grants claims and keeps results; arrays travel through
Ray's object store, so workers need no shared file system."""

import threading
import time
import uuid
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fer_core.store.base import Arrays
from fer_core.store.disk import DiskCache, size_of
from fer_core.store.keys import kind_of
from fer_core.store.shards import Chunk, joined, read_rows, write_rows

HEARTBEAT_SECONDS, LEASE_SECONDS = 2, 15


class CacheActor:
    def __init__(self, disk: DiskCache | None, memory_bytes: int) -> None:
        self._disk, self._memory_bytes = disk, memory_bytes
        self._pinned: dict[str, ray.ObjectRef] = {}  # what the sweep can't go on without
        self._pinned_bytes = 0
        self._pieces: dict[str, list[Arrays]] = {}  # of chunks that the disk had only in part
        self._recent: OrderedDict[str, tuple[ray.ObjectRef, int]] = OrderedDict()
        self._recent_bytes = 0
        self._claims: dict[str, tuple[str, float]] = {}  # the holder, and when it was last heard from
        self._counters: dict[str, Counter[str]] = defaultdict(Counter)
        self._computed: set[str] = set()

    def hold(self, key: str, arrays: Arrays) -> None:
        """Keep `arrays` for the rest of the sweep."""
        if key not in self._pinned:
            self._pinned[key] = ray.put(arrays)
            self._pinned_bytes += size_of(arrays)

    def find_rows(self, wanted: Sequence[tuple[str, Chunk]]) -> list[np.ndarray]:
        """Hold each step's cached rows for its chunk, and return the positions of the images that it still lacks."""
        lacking = []
        for step, chunk in wanted:
            if (key := chunk.key(step)) in self._pinned:
                lacking.append(np.zeros(0, int))
                continue
            self._pieces[key] = pieces = read_rows(self._disk, step, chunk) if self._disk else []
            known = np.isin(chunk.ids, np.concatenate([chunk.ids[:0], *(piece["ids"] for piece in pieces)]))
            self._counters[kind_of(step)].update(reused=int(known.all()), images_reused=int(known.sum()))
            if known.all():
                self.hold(key, joined(self._pieces.pop(key), chunk.ids))
            lacking.append(np.flatnonzero(~known))
        return lacking

    def add_rows(self, step: str, chunk: Chunk, rows: Arrays, seconds: float) -> None:
        """Complete a chunk with the rows that `find_rows` said it lacked."""
        self._count(key := chunk.key(step), seconds)
        self._counters[kind_of(step)]["images"] += len(rows["ids"])
        if self._disk:
            write_rows(self._disk, step, chunk, rows)
        if key not in self._pinned:
            self.hold(key, joined([*self._pieces.pop(key), rows], chunk.ids))

    def pinned(self, keys: Sequence[str]) -> list[ray.ObjectRef]:
        return [self._pinned[key] for key in keys]

    def pinned_bytes(self) -> int:
        return self._pinned_bytes

    def claim(self, key: str, holder: str) -> list[ray.ObjectRef] | Literal["yours", "wait"]:
        if key not in self._recent and self._disk and (arrays := self._disk.get(key)) is not None:
            self._remember(key, arrays)
        if key in self._recent:
            self._recent.move_to_end(key)
            self._counters[kind_of(key)]["reused"] += 1
            return [self._recent[key][0]]
        if key in self._claims and time.monotonic() - self._claims[key][1] < LEASE_SECONDS:
            return "wait"
        self._claims[key] = holder, time.monotonic()
        return "yours"

    def renew(self, key: str, holder: str) -> None:
        if key in self._claims and self._claims[key][0] == holder:
            self._claims[key] = holder, time.monotonic()

    def release(self, key: str, holder: str) -> None:
        if key in self._claims and self._claims[key][0] == holder:
            del self._claims[key]

    def put(self, key: str, arrays: Arrays, seconds: float) -> None:
        self._count(key, seconds)
        if key not in self._recent:
            self._remember(key, arrays)
        if self._disk:
            self._disk.put(key, arrays)

    def take_counters(self) -> dict[str, dict[str, int]]:
        """What has happened since the last call, by kind of step."""
        counters, self._counters = self._counters, defaultdict(Counter)
        always = dict.fromkeys(("computed", "repeated", "reused", "milliseconds"), 0)
        return {kind: always | {name: int(n) for name, n in counter.items()} for kind, counter in counters.items()}

    def _count(self, key: str, seconds: float) -> None:
        counter = self._counters[kind_of(key)]
        counter.update(computed=1, repeated=key in self._computed, milliseconds=round(1000 * seconds))
        self._computed.add(key)

    def _remember(self, key: str, arrays: Arrays) -> None:
        self._recent[key] = ray.put(arrays), size_of(arrays)
        self._recent_bytes += size_of(arrays)
        while len(self._recent) > 1 and self._recent_bytes > self._memory_bytes:
            self._recent_bytes -= self._recent.popitem(last=False)[1][1]


class ClusterStore:
    """A worker's way to the cache actor. With `share` off, each caller computes its own steps."""

    def __init__(self, actor: Any, share: bool) -> None:
        self._actor, self._share = actor, share
        self._nested_seconds = 0.0

    @classmethod
    def start(cls, disk: DiskCache | None, memory_bytes: int) -> "ClusterStore":
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(CacheActor).options(num_cpus=0, scheduling_strategy=here)
        return cls(actor.remote(disk, memory_bytes), share=disk is not None)

    def fetch(self, keys: Sequence[str]) -> list[Arrays]:
        return ray.get(ray.get(self._actor.pinned.remote(keys)))

    def hold(self, key: str, arrays: Arrays) -> None:
        ray.get(self._actor.hold.remote(key, arrays))

    def find_rows(self, wanted: Sequence[tuple[str, Chunk]]) -> list[np.ndarray]:
        """For each step and chunk, the images that must be computed and given to `add_rows` before it is fetched."""
        return ray.get(self._actor.find_rows.remote(wanted))

    def add_rows(self, step: str, chunk: Chunk, rows: Arrays, seconds: float) -> None:
        ray.get(self._actor.add_rows.remote(step, chunk, rows, seconds))

    def pinned_bytes(self) -> int:
        return ray.get(self._actor.pinned_bytes.remote())

    def take_counters(self) -> dict[str, dict[str, int]]:
        return ray.get(self._actor.take_counters.remote())

    def once(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        if not self._share:
            return compute()
        holder, pause, outer, started = uuid.uuid4().hex, 0.01, self._nested_seconds, time.perf_counter()
        try:
            while (answer := ray.get(self._actor.claim.remote(key, holder))) == "wait":
                time.sleep(pause := min(0.25, 1.5 * pause))
            return self._compute(key, holder, compute) if answer == "yours" else ray.get(answer[0])
        finally:
            self._nested_seconds = outer + time.perf_counter() - started

    def _compute(self, key: str, holder: str, compute: Callable[[], Arrays]) -> Arrays:
        done = threading.Event()

        def heartbeat() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                self._actor.renew.remote(key, holder)

        threading.Thread(target=heartbeat, daemon=True).start()
        self._nested_seconds, started = 0.0, time.perf_counter()
        try:
            arrays = compute()
            ray.get(self._actor.put.remote(key, arrays, time.perf_counter() - started - self._nested_seconds))
            return arrays
        finally:
            done.set()
            self._actor.release.remote(key, holder)
