"""What a space should hold, in dictionaries. It knows the contract, and nothing of the server."""

from dataclasses import asdict, dataclass, field, replace

# The author of the versions that no caller wrote.
UPKEEP = "memoryd upkeep"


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
    # A time that no test lives to see, in seconds, or 0 for none.
    expires: int = 0

    @property
    def words(self):
        return self.content.lower().rstrip(".")

    def outlasts(self, other):
        return not self.expires or 0 < other.expires <= self.expires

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
    # The commit gave an expected revision, and so makes a version even if it changes nothing.
    contested: bool = False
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
        # The subtree that the caller's key is limited to, or "".
        self.reach = ""

    def covers(self, scope):
        return f"{scope}/".startswith(f"{self.reach}/")

    def sees(self, id):
        return id in self.entries and self.covers(self.entries[id].fields.scope)

    def need(self, id):
        if not self.sees(id):
            raise Refused("MEMORY_NOT_FOUND", "NOT_FOUND")
        return self.entries[id]

    def _allow(self, allowed):
        if not allowed:
            raise Refused("NOT_ALLOWED", "PERMISSION_DENIED")

    def shown(self):
        return {id: entry.fields for id, entry in self.entries.items() if entry.fields.shown}

    def seal(self, user, revision):
        """Ends a transaction: each memory that it changed gets one version."""
        for entry in self.entries.values():
            if not entry.versions or entry.versions[-1].fields != entry.fields or entry.contested:
                author = user if self.covers(entry.fields.scope) else UPKEEP
                entry.versions.append(Version(entry.fields, author, revision))
            entry.contested = False

    def put(self, id, fields):
        self._allow(self.covers(fields.scope) and (self.sees(id) or id not in self.entries))
        entry = self.entries.setdefault(id, Entry(fields))
        if entry.fields.scope != fields.scope:
            raise Refused("CONFLICT", "ABORTED")
        entry.fields = fields

    def put_as_expected(self, id, fields):
        self.patch(id, **asdict(fields))
        self.entries[id].contested = True

    def patch(self, id, **changes):
        entry = self.need(id)
        fields = replace(entry.fields, **changes)
        self._allow(self.covers(fields.scope))
        entry.fields = fields

    def revert(self, id, fields):
        successor = fields.superseded_by if fields.superseded_by in self.entries else ""
        self.patch(id, **asdict(replace(fields, superseded_by=successor)))

    def stand_in(self, id, new):
        """For a duplicate, which is not stored."""
        old = self.entries[id].fields
        self.patch(
            id,
            importance=max(old.importance, new.importance),
            pinned=old.pinned or new.pinned,
            expires=(old if old.outlasts(new) else new).expires,
        )

    def delete(self, id):
        if not self.sees(id):
            return
        successor = self.entries.pop(id).fields.superseded_by
        self.edges = {ends: w for ends, w in self.edges.items() if id not in ends[::2]}
        self.artifacts = {key: held for key, held in self.artifacts.items() if held[0] != id}
        for other, entry in self.entries.items():
            if entry.fields.superseded_by == id:
                heir = "" if successor == other else successor
                entry.fields = replace(entry.fields, superseded_by=heir)

    def supersede(self, id, new_id, fields):
        self._allow(self.covers(fields.scope))
        if self.need(id).fields.superseded_by or self.sees(new_id):
            raise Refused("CONFLICT", "ABORTED")
        self.put(new_id, fields)
        self.patch(id, superseded_by=new_id)
        self.link(new_id, "updates", id, 1)

    def unlink(self, ends):
        if self.sees(ends[0]) and self.sees(ends[2]):
            self.edges.pop(ends, None)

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
