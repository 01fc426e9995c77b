"""Random runs of all operations, held against a small model."""

import math
import uuid
from contextlib import suppress
from dataclasses import asdict
from itertools import permutations

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import (
    KEYWORD,
    Api,
    delete,
    forget,
    ids,
    link,
    memory,
    patch,
    put,
    recover,
    refused,
    revert,
    supersede,
    towards,
    unlink,
)
from memoryd_conformance.model import Fields, Model, Refused, Version

_NAMES, _WORDS, _SCOPES = "abcdef", ("red", "fox", "hen"), ("/", "/s", "/s/t")
_ID, _USER = st.sampled_from(_NAMES), st.sampled_from(("", "ann", "bob"))
_PAIR = st.sampled_from([*permutations(_NAMES, 2)])
_RELATION = st.sampled_from(("part_of", "updates"))
_CONTENT = st.sampled_from(("red fox", "red hen", "hen"))
_FIELDS = st.builds(
    Fields,
    content=_CONTENT,
    scope=st.sampled_from(_SCOPES),
    angle=st.sampled_from((0, 50, 100)),
    importance=st.sampled_from((0.9, 0.5, 0.05)),
    pinned=st.sampled_from((False, False, True)),
    forgotten=st.just(False),
    superseded_by=st.just(""),
)
# The name of one of the machine's methods, and its arguments.
_CHANGE = st.one_of(
    st.tuples(st.just("put"), _ID, _FIELDS),
    st.tuples(st.just("link"), _PAIR, _RELATION, st.sampled_from((1, 0.5))),
    st.tuples(st.just("patch"), _ID, _CONTENT),
    st.tuples(st.just("supersede"), _PAIR, _FIELDS),
    st.tuples(st.just("revert"), _ID, st.integers(0, 5)),
    st.tuples(st.just("unlink"), st.integers(0, 5)),
    st.tuples(st.sampled_from(("forget", "recover", "delete")), _ID),
)
# Written to the end of a watch, so that its reader knows where to stop.
_MARK = "mark"


def _message(id, fields):
    given = asdict(fields)
    return memory(id, vector=towards(given.pop("angle")), **given)


def _version(read):
    names = [name for name in Fields.__annotations__ if name != "angle"]
    angle = round(math.degrees(math.atan2(read.vector[1], read.vector[0])))
    fields = Fields(angle=angle, **{name: getattr(read, name) for name in names})
    return Version(fields, read.updated_by, read.revision)


def _ends(edge):
    return edge.from_id, edge.relation, edge.to_id


def _mutation(model, change):
    """The mutation that a drawn change stands for, and the same for the model."""
    match change:
        case "put", id, fields:
            return put(_message(id, fields)), lambda: model.put(id, fields)
        case "patch", id, content:
            return patch(id, content=content), lambda: model.patch(id, content=content)
        case "delete", id:
            return delete(id), lambda: model.delete(id)
        case "forget", id:
            return forget(id), lambda: model.patch(id, forgotten=True)
        case "recover", id:
            return recover(id), lambda: model.patch(id, forgotten=False, superseded_by="")
        case "supersede", (id, new_id), fields:
            new = _message(new_id, fields)
            return supersede(id, new), lambda: model.supersede(id, new_id, fields)
        case "revert", id, choice if id in model.entries and model.entries[id].versions:
            versions = model.entries[id].versions
            place = choice % len(versions)
            return revert(id, place + 1), lambda: model.put(id, versions[place].fields)
        case "revert", id, _:
            return _mutation(model, ("recover", id))
        case "link", (a, b), relation, weight:
            return link(a, b, relation, weight), lambda: model.link(a, relation, b, weight)
        case "unlink", choice:
            a, relation, b = ends = [*model.edges, ("a", "none", "b")][
                choice % (len(model.edges) + 1)
            ]
            return unlink(a, b, relation), lambda: model.edges.pop(ends, None)


class _Replica:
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


def _check(api, model, past_revision):
    entries = model.entries
    latest = {id: entry.versions[-1] for id, entry in entries.items()}
    read = api.get(*_NAMES, _MARK, with_vectors=True)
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
    assert set(ids(api.list(Filter(scopes=["/s"])))) == inside

    shown = model.shown()
    assert ids(api.search(vector=[1, 0])) == sorted(shown, key=lambda id: shown[id].angle)
    assert set(ids(api.search("red", mode=KEYWORD))) == {
        id for id in shown if "red" in shown[id].content
    }
    assert set(ids(api.search("fox", vector=[1, 0], filter=Filter(scopes=["/s"])))) == inside & set(
        shown
    )

    assert [(_ends(edge), edge.weight) for edge in api.edges()] == sorted(model.edges.items())
    assert ids(api.traverse("a", depth=len(_NAMES))) == model.walk("a")
    stored = {each.key: (each.memory_id, api.download(each.key)) for each in api.artifacts()}
    assert stored == model.artifacts


class _Machine(RuleBasedStateMachine):
    def __init__(self, channel):
        super().__init__()
        self.api, self.spare = (Api(channel, uuid.uuid4().hex) for _ in range(2))
        self.model = Model()
        self._start_watching(self.api.save_with_token()[1], 0)

    def _start_watching(self, token, revision):
        # One follows along, and the other replays everything at the end.
        self.follower, self.replayer = (_Replica(token, self.model) for _ in range(2))
        self.revisions = [revision]

    def _seal(self, user, revision):
        self.model.seal(user, revision)
        assert revision >= self.revisions[-1]
        self.revisions.append(revision)

    def _expect(self, in_model, on_server):
        """Both give their answers, or both refuse."""
        try:
            expected = in_model()
        except Refused as refusal:
            reason, code = refusal.args
            with refused(reason, code=code):
                on_server()
            return None
        return expected, on_server()

    @initialize(first=st.lists(_FIELDS, min_size=4, max_size=4))
    def fill(self, first):
        self.commit([("put", *pair) for pair in zip(_NAMES, first, strict=False)], "")

    @rule(change=_CHANGE, user=_USER)
    def change(self, change, user):
        mutation, apply = _mutation(self.model, change)
        if answers := self._expect(apply, lambda: self.api.as_user(user).commit(mutation)):
            self._seal(user, answers[1].revision)

    @rule(changes=st.lists(_CHANGE, min_size=3, max_size=8), user=_USER)
    def commit(self, changes, user):
        mutations = []
        for change in changes:
            mutation, apply = _mutation(self.model, change)
            with suppress(Refused):
                apply()
                mutations.append(mutation)
        self._seal(user, self.api.as_user(user).commit(*mutations).revision)

    @rule(id=_ID, fields=_FIELDS, by=st.sampled_from(("content", "angle")))
    def put_unless_duplicate(self, id, fields, by):
        dedupe = {"equal_text": True} if by == "content" else {"min_similarity": 0.95}
        response = self.api.upsert(_message(id, fields), dedupe=dedupe)
        alike = [other for other in self._alike(fields, by) if id not in self.model.entries]
        assert response.ids[0] in (alike or [id])
        if not alike:
            self.model.put(id, fields)
        self._seal("", response.revision)

    def _alike(self, fields, by):
        return [
            id
            for id, other in self.model.shown().items()
            if (other.scope, getattr(other, by)) == (fields.scope, getattr(fields, by))
        ]

    @rule(id=_ID, success=st.booleans())
    def use(self, id, success):
        assert self.api.touch(id) == (id in self.model.entries)
        if answers := self._expect(
            lambda: self.model.rate(id, success), lambda: self.api.rate(id, success)
        ):
            assert answers[0] == sorted(answers[1].credited_ids)
            self.model.entries[id].touches += 1

    @rule(
        key=st.sampled_from("xyz"), owner=_ID | st.just(""), data=st.binary(max_size=3) | st.none()
    )
    def store_or_erase_artifact(self, key, owner, data):
        if data is None:
            assert self.api.delete_artifacts(key) == bool(self.model.artifacts.pop(key, None))
        else:
            self._expect(
                lambda: self.model.upload(key, owner, data),
                lambda: self.api.upload(key, data, memory_id=owner),
            )

    @rule()
    def purge(self):
        doomed = [id for id, entry in self.model.entries.items() if entry.fields.scope == "/s/t"]
        assert self.api.purge(Filter(scopes=["/s/t"])).deleted_count == len(doomed)
        for id in doomed:
            self.model.delete(id)

    @rule()
    def prune(self):
        report, _ = self._upkeep(prune_below=0.1, prune_age={"nanos": 1})
        fields = {id: entry.fields for id, entry in self.model.entries.items()}
        doomed = [id for id in fields if fields[id].importance < 0.1 and not fields[id].pinned]
        assert sorted(report.pruned_ids) == sorted(doomed)
        for id in doomed:
            self.model.delete(id)

    @rule()
    def merge(self):
        """The contract leaves ties open, so the model checks the server's choices and follows."""
        report, revision = self._upkeep(merge_similarity=0.95)
        for merge in report.merges:
            shown = self.model.shown()
            kept, merged = shown[merge.kept_id], shown[merge.merged_id]
            assert merge.kept_id in self._alike(merged, "angle")
            assert not merged.pinned
            assert kept.pinned or kept.importance >= merged.importance
            self.model.merge(merge.kept_id, merge.merged_id)
        self._seal("memoryd upkeep", revision)
        loose = {id: fields for id, fields in self.model.shown().items() if not fields.pinned}
        assert len({(fields.scope, fields.angle) for fields in loose.values()}) == len(loose)

    def _upkeep(self, **policy):
        self.api.set_policy(**policy)
        return self.api.run_upkeep(), self.api.revision()

    @rule()
    def move_to_a_restored_snapshot(self):
        self._replay(self.replayer)
        revision = self.spare.restore(self.api.save(), replace=True).revision
        assert self.spare.everything() == self.api.everything()
        self.api, self.spare = self.spare, self.api
        self.model.restore(revision)
        self._start_watching(self.api.save_with_token()[1], revision)

    @rule()
    def follow(self):
        self._replay(self.follower)

    def _replay(self, replica):
        mark = Fields(uuid.uuid4().hex, "/", 170, 1, pinned=True)
        self.commit([("delete", _MARK), ("put", _MARK, mark)], "")
        replica.follow(self.api, self.revisions[-1])
        present = _Replica("", self.model)
        assert (replica.memories, replica.edges) == (present.memories, present.edges)

    @invariant()
    def agrees(self):
        _check(self.api, self.model, self.revisions[len(self.revisions) // 2])

    def teardown(self):
        self.move_to_a_restored_snapshot()
        self.agrees()


def test_every_read_agrees_with_a_model_after_any_run_of_operations(process):
    """On a server of its own: an index that scans would slow down on the other tests' data."""
    _, api = process
    run_state_machine_as_test(
        seed(1)(lambda: _Machine(api.channel)),
        settings=settings(
            max_examples=10,
            stateful_step_count=25,
            # A failing run is short enough to read, and shrinking it would take minutes.
            phases=[Phase.generate],
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
