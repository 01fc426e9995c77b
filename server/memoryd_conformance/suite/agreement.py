"""Makes one change to both a server and the model, and holds every read against the model."""

import math
from dataclasses import asdict, replace

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import (
    KEYWORD,
    at,
    delete,
    forget,
    ids,
    link,
    memory,
    patch,
    put,
    recover,
    revert,
    supersede,
    towards,
    unlink,
)
from memoryd_conformance.model import Fields, Version

NAMES = "abcdef"
# Written to the end of a watch, so that its reader knows where to stop.
MARK = "mark"


def message_of(id, fields):
    given = asdict(fields)
    expires = given.pop("expires")
    end = at(expires) if expires else None
    return memory(id, vector=towards(given.pop("angle")), expire_time=end, **given)


def _version(read):
    names = [name for name in Fields.__annotations__ if name not in ("angle", "expires")]
    angle = round(math.degrees(math.atan2(read.vector[1], read.vector[0])))
    given = {name: getattr(read, name) for name in names}
    fields = Fields(angle=angle, expires=read.expire_time.seconds, **given)
    return Version(fields, read.updated_by, read.revision)


def _ends(edge):
    return edge.from_id, edge.relation, edge.to_id


def mutation_of(model, change):
    """The mutation that a drawn change stands for, and the same for the model."""
    match change:
        case "put", id, fields:
            return put(message_of(id, fields)), lambda: model.put(id, fields)
        case "patch", id, content:
            return patch(id, content=content), lambda: model.patch(id, content=content)
        case "move", id, scope:
            return patch(id, scope=scope), lambda: model.patch(id, scope=scope)
        case "write back", id, expires if id in model.entries:
            fields = replace(model.entries[id].fields, expires=expires)
            read = message_of(id, fields)
            read.ClearField("vector")
            return put(read), lambda: model.put(id, fields)
        case "put as expected", id, fields:
            revision = model.entries[id].versions[-1].revision
            mutation = put(message_of(id, fields), expected_revision=revision)
            return mutation, lambda: model.put_as_expected(id, fields)
        case "delete", id:
            return delete(id), lambda: model.delete(id)
        case "forget", id:
            return forget(id), lambda: model.patch(id, forgotten=True)
        case "recover", id:
            return recover(id), lambda: model.patch(id, forgotten=False, superseded_by="")
        case "supersede", (id, new_id), fields:
            new = message_of(new_id, fields)
            return supersede(id, new), lambda: model.supersede(id, new_id, fields)
        case "revert", id, choice if id in model.entries and model.entries[id].versions:
            versions = model.entries[id].versions
            place = choice % len(versions)
            return revert(id, place + 1), lambda: model.revert(id, versions[place].fields)
        case "revert" | "write back", id, _:
            return mutation_of(model, ("recover", id))
        case "link", (a, b), relation, weight:
            return link(a, b, relation, weight), lambda: model.link(a, relation, b, weight)
        case "unlink", choice:
            a, relation, b = ends = [*model.edges, ("a", "none", "b")][
                choice % (len(model.edges) + 1)
            ]
            return unlink(a, b, relation), lambda: model.unlink(ends)


class Replica:
    """What a watcher knows, from the events alone."""

    def __init__(self, token, model):
        self.token = token
        self.memories = {id: entry.versions[-1] for id, entry in model.entries.items()}
        self.edges = dict(model.edges)

    def follow(self, api, revision):
        with api.watch(token=self.token, with_vectors=True) as watch:
            for events in watch.through(revision).values():
                for event in events:
                    self._apply(event)
        self.token = watch.token

    def _apply(self, event):
        match event.WhichOneof("change"):
            case "put":
                self.memories[event.put.id] = _version(event.put)
            case "deleted_id":
                self.memories.pop(event.deleted_id, None)
                self.edges = {e: w for e, w in self.edges.items() if event.deleted_id not in e[::2]}
            case "linked":
                self.edges[_ends(event.linked)] = event.linked.weight
            case "unlinked":
                self.edges.pop(_ends(event.unlinked), None)


def check_reads(api, limited, model, past_revision):
    entries = model.entries
    latest = {id: entry.versions[-1] for id, entry in entries.items()}
    read = api.get(*NAMES, MARK, with_vectors=True)
    assert {each.id: _version(each) for each in read} == latest
    for each in read:
        entry, usage = entries[each.id], each.usage
        counts = entry.touches, entry.outcomes.count(True), entry.outcomes.count(False)
        assert (usage.access_count, usage.success_count, usage.failure_count) == counts
        versions = api.versions(each.id, with_vectors=True)[::-1]
        assert [(v.version, _version(v)) for v in versions] == [*enumerate(entry.versions, 1)]
        if entry.outcomes:
            assert [given.success for given in api.feedback(each.id)] == entry.feedback[::-1]

    then = {id: v for id, e in entries.items() for v in e.versions if v.revision <= past_revision}
    read = api.get(*entries, as_of_revision=past_revision, with_vectors=True)
    assert {each.id: _version(each) for each in read} == then

    latest_first = reversed(entries)
    by_importance = sorted(latest_first, key=lambda id: -latest[id].fields.importance)
    assert ids(api.list(order=pb.LIST_ORDER_IMPORTANCE, page_size=4)) == by_importance
    inside = {id for id in entries if latest[id].fields.scope != "/"}
    assert set(ids(api.list(Filter(scopes=["/s"])))) == set(ids(limited.list())) == inside
    assert {each.superseded_by for each in api.list()} <= {"", *entries}

    shown = model.shown()
    assert ids(api.search(vector=[1, 0])) == sorted(shown, key=lambda id: shown[id].angle)
    assert set(ids(api.search("red", mode=KEYWORD))) == {
        id for id in shown if "red" in shown[id].words
    }
    for found in (
        api.search("fox", vector=[1, 0], filter=Filter(scopes=["/s"])),
        limited.search("fox", vector=[1, 0]),
    ):
        assert set(ids(found)) == inside & set(shown)

    assert [(_ends(edge), edge.weight) for edge in api.edges()] == sorted(model.edges.items())
    assert ids(api.traverse("a", depth=len(NAMES))) == model.walk("a")
    stored = {each.key: (each.memory_id, api.download(each.key)) for each in api.artifacts()}
    assert stored == model.artifacts
