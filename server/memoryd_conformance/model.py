"""What a space should hold, in dictionaries. It knows the contract, and nothing of the server."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Fields:
    content: str
    scope: str
    # In degrees. It stands for the vector.
    angle: int
    importance: float
    pinned: bool = False
    forgotten: bool = False
    superseded_by: str = ""

    @property
    def shown(self):
        return not (self.forgotten or self.superseded_by)


@dataclass(frozen=True)
class Version:
    fields: Fields
    user: str
    revision: int


@dataclass
class Entry:
    # Ahead of the last version while a commit is under way.
    fields: Fields
    versions: list[Version] = field(default_factory=list)
    touches: int = 0
    # Its own feedback, oldest first, and all that it was credited with.
    feedback: list[bool] = field(default_factory=list)
    outcomes: list[bool] = field(default_factory=list)


class Refused(Exception):
    """Its arguments are the reason and the status code. The model has not changed."""


class Model:
    def __init__(self):
        # In order of arrival.
        self.entries = {}
        # (from_id, relation, to_id) to a weight.
        self.edges = {}
        # A key to its memory's id and its bytes.
        self.artifacts = {}

    def need(self, id):
        if id not in self.entries:
            raise Refused("MEMORY_NOT_FOUND", "NOT_FOUND")
        return self.entries[id]

    def shown(self):
        return {id: entry.fields for id, entry in self.entries.items() if entry.fields.shown}

    def seal(self, user, revision):
        """Ends a transaction: each memory that it changed gets one version."""
        for entry in self.entries.values():
            if not entry.versions or entry.versions[-1].fields != entry.fields:
                entry.versions.append(Version(entry.fields, user, revision))

    def put(self, id, fields):
        self.entries.setdefault(id, Entry(fields)).fields = fields

    def patch(self, id, **changes):
        entry = self.need(id)
        entry.fields = replace(entry.fields, **changes)

    def delete(self, id):
        if self.entries.pop(id, None):
            self.edges = {ends: w for ends, w in self.edges.items() if id not in ends[::2]}
            self.artifacts = {key: held for key, held in self.artifacts.items() if held[0] != id}

    def supersede(self, id, new_id, fields):
        if self.need(id).fields.superseded_by or new_id in self.entries:
            raise Refused("CONFLICT", "ABORTED")
        self.put(new_id, fields)
        self.patch(id, superseded_by=new_id)
        self.link(new_id, "updates", id, 1)

    def link(self, from_id, relation, to_id, weight):
        self.need(from_id)
        self.need(to_id)
        self.edges[from_id, relation, to_id] = weight

    def rate(self, id, success):
        """Returns the parents."""
        self.need(id).feedback.append(success)
        parents = [to for start, relation, to in self.edges if (start, relation) == (id, "part_of")]
        for credited in (id, *parents):
            self.entries[credited].outcomes.append(success)
        return sorted(parents)

    def upload(self, key, memory_id, data):
        if memory_id:
            self.need(memory_id)
        self.artifacts[key] = memory_id, data

    def merge(self, kept, merged):
        for ends in [ends for ends in self.edges if merged in ends[::2]]:
            weight = self.edges.pop(ends)
            moved = tuple(kept if end == merged else end for end in ends)
            if moved[0] != moved[2]:
                self.edges[moved] = max(weight, self.edges.get(moved, 0))
        self.patch(merged, superseded_by=kept)
        self.link(kept, "updates", merged, 1)

    def restore(self, revision):
        for entry in self.entries.values():
            *earlier, last = entry.versions
            entry.versions = [
                *(replace(v, revision=0) for v in earlier),
                replace(last, revision=revision),
            ]

    def walk(self, start):
        """Breadth first, either way along the edges."""
        reached = [start] if start in self.entries else []
        for here in reached:
            steps = sorted(
                (-weight, relation, to_id if from_id == here else from_id)
                for (from_id, relation, to_id), weight in self.edges.items()
                if here in (from_id, to_id)
            )
            reached += dict.fromkeys(id for *_, id in steps if id not in reached)
        return reached
