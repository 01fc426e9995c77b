"""Drives a small program in each language, so that tests and benchmarks are written once.

A driver reads one JSON command a line, and answers with {"result"} or, for a failed call, with
{"code", "reason", "message"}. Both directions go through its client's own metadata functions.
Before the answer it may write {"progress"}, after which it waits for a line.

    op       fields                                      result (and progress)
    connect  address, tenant, retryMs, key, ca           true
    upsert   memories, batchBytes, space, skipInvalid    {count, rejected} ({start, ids} a batch)
    put      memory, expected                            the revision
    get      ids, space                                  [{id, content, metadata}]
    search   query, vector, mode, scope, field, least    ids
    watch    count                                       memories and erased ids (the first token)
    save     path                                        true
    restore  path                                        the number of memories
    bench    path, size, ids, texts                      {seconds, found}

For `bench`, the file holds float32 vectors of `size` numbers: one for each id, and then queries.
`seconds` has the import's time and then each search's, and `found` each search's ids.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

CLIENTS = Path(__file__).parents[1]
LANGUAGES = ("python", "go", "typescript", "java", "rust")


class CallFailed(Exception):
    """`code` and `reason` are the numbers of a gRPC status code and of an ErrorReason."""

    def __init__(self, code: int, reason: int, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason


class Driver:
    """A running driver, which `make drivers` has built."""

    def __init__(self, language: str, rust_profile: str = "debug") -> None:
        self.language = language
        self._process = subprocess.Popen(
            _command(language, rust_profile),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def __call__(
        self, op: str, on_progress: Callable[[Any], object] = lambda _: None, **fields: Any
    ) -> Any:
        answer = self._exchange({"op": op, **fields})
        while "progress" in answer:
            on_progress(answer["progress"])
            answer = self._exchange({})
        if "result" not in answer:
            raise CallFailed(**answer)
        return answer["result"]

    def connect(self, address: str, tenant: str, retry_ms: int = 120_000, **fields: str) -> None:
        self("connect", address=address, tenant=tenant, retryMs=retry_ms, **fields)

    def _exchange(self, message: dict[str, Any]) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(message), file=self._process.stdin, flush=True)
        if line := self._process.stdout.readline():
            return json.loads(line)
        raise RuntimeError(f"The {self.language} driver ended with {self._process.wait()}.")


def _command(language: str, rust_profile: str) -> list[str | Path]:
    match language:
        case "python":
            return [sys.executable, CLIENTS / "drivers/python.py"]
        case "go":
            return [CLIENTS.parent / ".tools/go/driver"]
        case "typescript":
            return ["node", CLIENTS / "typescript/dist/test/driver.js"]
        case "java":
            built = CLIENTS / "java/target"
            path = [built / "classes", built / "test-classes", (built / "classpath").read_text()]
            return ["java", "-classpath", os.pathsep.join(map(str, path)), "memoryd.Driver"]
        case "rust":
            return [CLIENTS / "rust/target" / rust_profile / "examples/driver"]
    raise ValueError(f"{language} has no driver")
