"""A tenant that writes until its server dies, and records what it sent and what it was told."""

import random
import zlib

import grpc
import numpy as np
import zstandard

from memoryd.v1 import admin_service_pb2 as admin
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.snapshot_service_pb2 import SnapshotBlock
from memoryd_conformance.api import KEYWORD, VECTOR, at, delete, ids, memory, put
from robustness.history import History, Write
from robustness.samples import pack_snapshot

# Enough memories for the index to write checkpoints.
IDS = [f"m{number}" for number in range(1200)]
VECTOR_SIZE = 32


def vector_of(content):
    draw = np.random.default_rng(zlib.crc32(content.encode()))
    return draw.standard_normal(VECTOR_SIZE, np.float32).tolist()


def memories(changes, **fields):
    return [memory(id, text, vector_of(text), **fields) for id, text in changes.items()]


class Writer:
    def __init__(self, kinds, seed):
        self.history = History()
        self.api = None
        self._kinds = kinds
        self._rng = random.Random(seed)
        self._count = 0

    def run(self):
        self._held = self.history.state
        try:
            # A server cannot delete from a space that it does not have.
            if not self._held:
                self._import()
            while True:
                getattr(self, f"_{self._rng.choice(self._kinds)}")()
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise

    def _fresh(self, least, most):
        self._count += 1
        chosen = self._rng.sample(IDS, self._rng.randint(least, most))
        return {id: f"hay w{self._count} {id}" for id in chosen}

    def _doomed(self, most):
        count = self._rng.randint(1, min(most, len(self._held)))
        return dict.fromkeys(self._rng.sample(sorted(self._held), count))

    def _record(self, kind, changes):
        write = Write(kind, changes)
        self._held = write.applied_to(self._held)
        self.history.writes.append(write)
        return write

    def _import(self):
        batches = [self._fresh(100, 300) for _ in range(3)]
        requests = [pb.UpsertRequest(memories=memories(batch)) for batch in batches]
        writes = [self._record("import", batch) for batch in batches]
        for write, response in zip(writes, self.api.stream(requests), strict=True):
            write.revision = response.revision

    def _commit(self):
        fresh = self._fresh(20, 40)
        doomed = {id: None for id in self._doomed(5) if id not in fresh}
        mutations = [*map(put, memories(fresh)), *map(delete, doomed)]
        write = self._record("commit", fresh | doomed)
        write.revision = self.api.commit(*mutations).revision

    def _delete(self):
        if len(self._held) < 300:
            return self._import()
        write = self._record("delete", self._doomed(20))
        write.revision = self.api.delete(*write.changes).revision
        return None

    def _restore(self):
        fresh = self._fresh(300, 600)
        stored = memories(fresh, version=1, create_time=at(1), update_time=at(1))
        blocks = [SnapshotBlock(space={"name": "default", "vector_size": VECTOR_SIZE})]
        blocks += [SnapshotBlock(memories=stored[n : n + 100]) for n in range(0, len(stored), 100)]
        data = pack_snapshot(zstandard.compress(block.SerializeToString()) for block in blocks)
        write = self._record("restore", fresh)
        write.revision = self.api.restore(data, replace=True, chunk=20_000).revision

    def check(self):
        """Returns how many unacknowledged writes were kept."""
        api = self.api
        stored = api.export()
        assert all(list(each.vector) == vector_of(each.content) for each in stored)
        state = {each.id: each.content for each in stored}
        kept = self.history.check(state, api.revision())
        assert api.count() == len(stored) == len(state)
        if state:
            self._check_search(state)
        return kept

    def _check_search(self, state):
        api, limit = self.api, len(IDS)
        assert sorted(ids(api.search("hay", mode=KEYWORD, limit=limit))) == sorted(state)
        # The latest writes are the ones at stake, whether or not they were kept.
        for word in (f"w{self._count - back}" for back in range(4)):
            holders = {id for id, content in state.items() if word in content.split()}
            assert set(ids(api.search(word, mode=KEYWORD, limit=limit))) == holders
        id = self._rng.choice(sorted(state))
        nearest = ids(api.search(vector=vector_of(state[id]), mode=VECTOR, limit=limit))
        assert (nearest[0], sorted(nearest)) == (id, sorted(state))
        report = api.admin.VerifyIndex(admin.VerifyIndexRequest(), **api.options)
        assert report == admin.VerifyIndexResponse(memory_count=len(state))
