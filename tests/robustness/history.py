"""A model of one tenant with one writer, and the check of what a restart shows against it."""

from dataclasses import dataclass, field


@dataclass
class Write:
    kind: str
    # Content by id. None deletes.
    changes: dict
    # Set once it is acknowledged.
    revision: int | None = None

    def applied_to(self, state):
        merged = ({} if self.kind == "restore" else state) | self.changes
        return {id: content for id, content in merged.items() if content is not None}


class Violation(AssertionError):
    pass


@dataclass
class History:
    """Each write changes something, and so takes the next revision."""

    state: dict = field(default_factory=dict)
    revision: int = 0
    # In the order of sending, since the last check.
    writes: list = field(default_factory=list)

    @property
    def unacknowledged(self):
        return [write for write in self.writes if write.revision is None]

    def check(self, state, revision):
        """Goes on from what was seen. Returns how many unacknowledged writes were kept."""
        possible, acknowledged = [self.state], 0
        for count, write in enumerate(self.writes, 1):
            possible.append(write.applied_to(possible[-1]))
            if write.revision is not None:
                acknowledged = count
                if write.revision != self.revision + count:
                    raise Violation(f"write {count} after {self.revision} got {write.revision}")
        kept = revision - self.revision
        if kept < acknowledged:
            raise Violation(f"the revision went back from {self.revision + acknowledged}")
        if kept > len(self.writes):
            raise Violation(f"no write explains revision {revision}")
        if state != possible[kept]:
            if state in possible[:acknowledged]:
                raise Violation("an acknowledged write is lost")
            wrong = sorted({id for id, _ in state.items() ^ possible[kept].items()})
            raise Violation(f"a write is partial: {len(wrong)} ids differ, such as {wrong[:5]}")
        self.state, self.revision, self.writes = state, revision, []
        return kept - acknowledged
