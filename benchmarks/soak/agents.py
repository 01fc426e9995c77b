"""The clients of the mixed load. Each keeps its own scope at one size, and checks its answers."""

import random
import time
import uuid
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks.corpus import LIMIT, Rows
from benchmarks.systems.memoryd import watching
from memoryd import Client, Memory, in_scope

_TENANTS = 16
# One tenant in so many sends text alone, for the server to embed.
_TEXT_EVERY = 4
_PAGE = 50
WEIGHTS = {"search": 60, "list": 15, "write and delete": 20, "watch": 5}


class Tally(NamedTuple):
    seconds: defaultdict[str, list[float]]
    errors: Counter[str]


class _Agent:
    def __init__(self, client: Client, number: int, rows: Rows) -> None:
        self._client, self._rows, self._chance = client, rows, random.Random(number)
        self._text_only = number % _TENANTS % _TEXT_EVERY == 0
        self._scope = f"/agent{number}"
        self._mine = in_scope(self._scope)
        self._ids: deque[str] = deque()

    def fill(self, size: int) -> None:
        memories = [self._memory() for _ in range(size)]
        self._client.upsert(memories)
        self._ids += (memory.id for memory in memories)

    def run(self, until: float) -> Tally:
        tally = Tally(defaultdict(list), Counter())
        steps = dict(
            zip(WEIGHTS, (self._search, self._list, self._turn_over, self._watch), strict=True)
        )
        while (start := time.monotonic()) < until:
            (name,) = self._chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            try:
                steps[name]()
                tally.seconds[name].append(time.monotonic() - start)
            except Exception as error:
                tally.errors[f"{name}: {error!r:.200}"] += 1
        return tally

    def _memory(self) -> Memory:
        place = self._chance.randrange(len(self._rows))
        vector = None if self._text_only else self._rows.vectors[place]
        return Memory(
            self._rows.texts[place], id=str(uuid.uuid4()), scope=self._scope, vector=vector
        )

    def _search(self) -> None:
        like = self._memory()
        text = like.content if self._text_only or self._chance.random() < 0.5 else ""
        hits = self._client.search(text, vector=like.vector, filter=self._mine)
        found = {hit.memory.id for hit in hits}
        if len(found) != min(LIMIT, len(self._ids)) or not found.issubset(self._ids):
            raise ValueError("the hits are not the scope's")

    def _list(self) -> None:
        page = self._client.list_page(self._mine, page_size=_PAGE)
        found = {memory.id for memory in page.memories}
        if len(found) != min(_PAGE, len(self._ids)) or not found.issubset(self._ids):
            raise ValueError("the page is not the scope's")

    def _turn_over(self) -> None:
        memory = self._memory()
        self._client.commit([memory])
        self._ids.append(memory.id)
        if self._client.delete(self._ids.popleft()) != 1:
            raise ValueError("a memory was missing")

    def _watch(self) -> None:
        with watching(self._client, self._mine) as events:
            oldest = self._ids[0]
            self._turn_over()
            if ("put", self._ids[-1]) not in events or ("deleted", oldest) not in events:
                raise ValueError("a change did not arrive")


class Agents(ExitStack):
    """Some of the clients, as threads of one process. None retries, so no error is hidden."""

    def __init__(self, address: str, numbers: range, rows: Rows, each: int) -> None:
        super().__init__()
        self._agents = []
        for number in numbers:
            client = Client(address, tenant=f"t{number % _TENANTS}", retry_for=0)
            self._agents.append(agent := _Agent(self.enter_context(client), number, rows))
            agent.fill(each)

    def run(self, until: float) -> list[Tally]:
        with ThreadPoolExecutor(len(self._agents)) as pool:
            return list(pool.map(lambda agent: agent.run(until), self._agents))
