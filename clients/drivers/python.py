"""Carries out the commands of the shared tests and benchmark, which this package lists."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import grpc
import numpy as np

import memoryd
from memoryd.errors import BY_CODE
from memoryd.v1.error_pb2 import ErrorReason
from memoryd.v1.memory_service_pb2 import SearchMode

Command = dict[str, Any]

_CODES = {kind: code for code, kind in BY_CODE.items()}


class Ops:
    client = memoryd.Client()

    def connect(self, c: Command) -> Any:
        self.client.close()
        self.client = memoryd.Client(
            c["address"],
            tenant=c["tenant"],
            retry_for=c["retryMs"] / 1000,
            timeout=None,
            **({"api_key": c["key"]} if "key" in c else {}),
            credentials=c.get("ca") and grpc.ssl_channel_credentials(Path(c["ca"]).read_bytes()),
        )
        return True

    def upsert(self, c: Command) -> Any:
        count, rejected = 0, []
        for ack in self._in_space(c).upsert_batches(
            c["memories"], skip_invalid=c.get("skipInvalid", False), batch_bytes=c["batchBytes"]
        ):
            _tell({"start": ack.start, "ids": ack.ids})
            count += len(ack.ids) - len(ack.rejections)
            rejected += [each.index for each in ack.rejections]
        return {"count": count, "rejected": rejected}

    def put(self, c: Command) -> Any:
        return self.client.commit([memoryd.Put(c["memory"], c.get("expected"))]).revision

    def get(self, c: Command) -> Any:
        return [_decode(memory) for memory in self._in_space(c).get_many(c["ids"])]

    def search(self, c: Command) -> Any:
        hits = self.client.search(
            c["query"],
            vector=c["vector"],
            mode=SearchMode.Name(c["mode"]).removeprefix("SEARCH_MODE_").lower(),
            filter={"scope": c["scope"], c["field"]: {"gte": c["least"]}},
        )
        return [hit.memory.id for hit in hits]

    def watch(self, c: Command) -> Any:
        events: list[Any] = []
        with self.client.watch() as changes:
            _tell(changes.token)
            while len(events) < c["count"]:
                events += [_decode(e.memory) if e.memory else e.id for e in next(changes).events]
        return events

    def save(self, c: Command) -> Any:
        self.client.save_snapshot(c["path"])
        return True

    def restore(self, c: Command) -> Any:
        return self.client.restore_snapshot(c["path"]).memory_count

    def bench(self, c: Command) -> Any:
        vectors = np.fromfile(c["path"], "<f4").reshape(-1, c["size"])
        rows = zip(c["ids"], c["texts"], vectors, strict=False)
        start = time.perf_counter()
        self.client.upsert(memoryd.Memory(text, id=id, vector=vector) for id, text, vector in rows)
        seconds, found = [time.perf_counter() - start], []
        for vector in vectors[len(c["ids"]) :]:
            start = time.perf_counter()
            found.append([hit.memory.id for hit in self.client.search(vector=vector)])
            seconds.append(time.perf_counter() - start)
        return {"seconds": seconds, "found": found}

    def _in_space(self, c: Command) -> memoryd.Client:
        return self.client.with_options(space=c.get("space", "default"))


def _decode(memory: memoryd.Memory) -> dict[str, Any]:
    return {"id": memory.id, "content": memory.content, "metadata": memory.metadata}


def _tell(progress: Any) -> None:
    _say(progress=progress)
    sys.stdin.readline()


def _say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def main() -> None:
    ops = Ops()
    for command in map(json.loads, sys.stdin):
        try:
            _say(result=getattr(ops, command["op"])(command))
        except memoryd.MemorydError as error:
            code = _CODES.get(type(error), grpc.StatusCode.UNKNOWN).value[0]
            reason = ErrorReason.Value(f"ERROR_REASON_{error.reason or 'UNSPECIFIED'}")
            _say(code=code, reason=reason, message=error.message)


if __name__ == "__main__":
    main()
