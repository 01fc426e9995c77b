"""Random runs of all operations, held against a small model."""

import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import permutations
from operator import attrgetter

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance import hook
from memoryd_conformance.api import (
    Api,
    at,
    ids,
    patch,
    put,
    refused,
    towards,
)
from memoryd_conformance.model import UPKEEP, Fields, Model, Refused, Version
from memoryd_conformance.process import connect
from memoryd_conformance.suite.agreement import (
    MARK,
    NAMES,
    Replica,
    check_reads,
    message_of,
    mutation_of,
)
from memoryd_server import factory
from memoryd_server.engine.keys import Keys
from memoryd_server.model.keys import Role
from memoryd_server.settings import Settings

_SCOPES = "/", "/s", "/s/t"
_ID, _USER = st.sampled_from(NAMES), st.sampled_from(("", "ann", "bob"))
_CHOICE = st.integers(0, 5)
_PAIR = st.sampled_from([*permutations(NAMES, 2)])
_RELATION = st.sampled_from(("part_of", "updates"))
_CONTENT = st.sampled_from(("red fox", "Red fox.", "fox red", "hen"))
_SCOPE = st.sampled_from(_SCOPES)
# That of the limited key, or none.
_LIMIT = "/s"
_REACH = st.sampled_from(("", "", _LIMIT))
_EXPIRES = st.sampled_from((0, 0, 5 * 10**9, 6 * 10**9))
_FIELDS = st.builds(
    Fields,
    content=_CONTENT,
    scope=_SCOPE,
    angle=st.sampled_from((0, 50, 100)),
    importance=st.sampled_from((0.9, 0.5, 0.05)),
    pinned=st.sampled_from((False, False, True)),
    forgotten=st.just(False),
    superseded_by=st.just(""),
    expires=_EXPIRES,
)
# The name of one of the machine's methods, and its arguments.
_CHANGE = st.one_of(
    st.tuples(st.just("put"), _ID, _FIELDS),
    st.tuples(st.just("link"), _PAIR, _RELATION, st.sampled_from((1, 0.5))),
    st.tuples(st.just("patch"), _ID, _CONTENT),
    st.tuples(st.just("move"), _ID, _SCOPE),
    st.tuples(st.just("write back"), _ID, _EXPIRES),
    st.tuples(st.just("supersede"), _PAIR, _FIELDS),
    st.tuples(st.just("revert"), _ID, _CHOICE),
    st.tuples(st.just("unlink"), _CHOICE),
    st.tuples(st.sampled_from(("forget", "recover", "delete")), _ID),
)


class _Machine(RuleBasedStateMachine):
    def __init__(self, channel, tokens):
        """It has a key for each reach, good for all tenants."""
        super().__init__()
        self.tokens = tokens
        self.api = Api(channel, uuid.uuid4().hex).with_key(tokens[""])
        self.spare = self._new_tenant()
        self.model = Model()
        self._start_watching(self.api.save_with_token()[1], 0)

    def _new_tenant(self):
        return Api(self.api.channel, uuid.uuid4().hex).with_key(self.tokens[""])

    @contextmanager
    def _calling(self, reach, user=""):
        self.model.reach = reach
        try:
            yield self.api.with_key(self.tokens[reach]).as_user(user)
        finally:
            self.model.reach = ""

    def _start_watching(self, token, revision):
        # One follows along, and the other replays everything at the end.
        self.follower, self.replayer = (Replica(token, self.model) for _ in range(2))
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
        puts = [("put", *pair) for pair in zip("abcd", first, strict=True)]
        self.commit(
            [*puts, ("supersede", ("d", "e"), first[0]), ("supersede", ("e", "f"), first[1])],
            "",
            "",
        )

    def _pick(self, choice, preferred):
        """Chance alone would seldom make two features meet on one memory."""
        choices = [id for id in NAMES if id in preferred] or NAMES
        return choices[choice % len(choices)]

    def _pick_successor(self, choice):
        return self._pick(choice, {e.fields.superseded_by for e in self.model.entries.values()})

    def _free_id(self, choice, but):
        id = self._pick(choice, set(NAMES) - {but})
        self.commit([("delete", id)], "", "")
        return id

    def _like(self, id, fields):
        """In the scope and with the vector of a memory, and with its text or one close to that."""
        old = self.model.entries[id].fields if id in self.model.entries else fields
        content = (
            fields.content if "fox" in old.content and "fox" in fields.content else old.content
        )
        return replace(fields, content=content, scope=old.scope, angle=old.angle)

    @rule(change=_CHANGE, user=_USER, reach=_REACH)
    def change(self, change, user, reach):
        mutation, apply = mutation_of(self.model, change)
        with self._calling(reach, user) as api:
            if answers := self._expect(apply, lambda: api.commit(mutation)):
                self._seal(user, answers[1].revision)
                (id,) = answers[1].ids
                seen = self.model.sees(id)
                assert answers[1].revisions == [seen and self.model.need(id).versions[-1].revision]

    @rule(id=_ID, fields=_FIELDS)
    def move_by_a_put(self, id, fields):
        if id in self.model.entries:
            self.change(("put as expected", id, fields), "", "")

    @rule(old=_CHOICE, new=_CHOICE, fields=_FIELDS, reach=_REACH)
    def supersede(self, old, new, fields, reach):
        id = self._pick(old, self.model.shown())
        self.change(("supersede", (id, self._free_id(new, but=id)), fields), "", reach)

    @rule(changes=st.lists(_CHANGE, min_size=3, max_size=8), user=_USER, reach=_REACH)
    def commit(self, changes, user, reach):
        mutations = []
        with self._calling(reach, user) as api:
            for change in changes:
                mutation, apply = mutation_of(self.model, change)
                with suppress(Refused):
                    apply()
                    mutations.append(mutation)
            self._seal(user, api.commit(*mutations).revision)

    @rule(change=_CHANGE, reach=_REACH)
    def be_refused_by_a_hook(self, change, reach):
        with self._calling(reach, hook.BARRED) as api:
            mutation, _ = mutation_of(self.model, change)
            for call in (lambda: api.commit(mutation), lambda: api.search("red")):
                with refused("REFUSED_BY_HOOK", code="PERMISSION_DENIED"):
                    call()

    @rule(
        first=st.tuples(_CHOICE, _CHOICE, _FIELDS),
        more=st.lists(st.tuples(_ID, _FIELDS), max_size=3),
        by_text=st.booleans(),
        reach=_REACH,
    )
    def upsert_with_dedupe_and_links(self, first, more, by_text, reach):
        like = self._pick(first[0], self.model.shown())
        puts = [(self._free_id(first[1], but=like), self._like(like, first[2])), *more]
        dedupe = {"equal_text": True} if by_text else {"min_similarity": 0.95}
        with self._calling(reach) as api:
            memories = (message_of(*each) for each in puts)
            response = api.upsert(*memories, dedupe=dedupe, link_similarity=0.6, skip_invalid=True)
            for (id, fields), given in zip(puts, response.ids, strict=True):
                try:
                    self._put_among(id, fields, by_text, given)
                except Refused:
                    assert given == ""
            self._seal("", response.revision)

    def _put_among(self, id, fields, by_text, given):
        """The contract leaves open which of several duplicates stands in."""
        model = self.model
        peers = {
            other: each
            for other, each in model.shown().items()
            if each.scope == fields.scope and model.sees(other) and not model.sees(id)
        }
        same = attrgetter("content") if by_text else attrgetter("words", "angle")
        alike = [other for other in peers if same(peers[other]) == same(fields)]
        if alike:
            assert given in alike
            model.stand_in(given, fields)
            return
        model.put(id, fields)
        assert given == id
        for other, each in peers.items():
            if (cosine := round(towards(each.angle - fields.angle)[0], 6)) >= 0.6:
                model.link(id, "related_to", other, cosine)

    @rule(choice=_CHOICE, ending=st.sampled_from(("delete", "delete", "put", "put", "sweep")))
    def expire(self, choice, ending):
        """The sweep may come before the write that would erase it, so the model follows there."""
        id = self._pick_successor(choice)
        if (entry := self.model.entries.get(id)) is None:
            return
        revision = self.api.commit(patch(id, expire_time=at(1))).revision
        assert id not in ids([*self.api.get(id), *self.api.search(vector=[1, 0])])
        self.model.delete(id)
        if ending == "delete":
            assert self.api.delete(id).deleted_count == 0
        elif ending == "put":
            self.model.put(id, fields := replace(entry.fields, scope="/", superseded_by=""))
            self.api.commit(put(message_of(id, fields)))
        give_up_at = time.monotonic() + 60
        while (latest := self.api.revision()) == revision:
            assert time.monotonic() < give_up_at
            time.sleep(0.05)
        for read in self.api.get(*self.model.entries):
            if read.revision > revision:
                each = self.model.entries[read.id]
                each.versions.append(Version(each.fields, read.updated_by, read.revision))
        self.revisions.append(latest)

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

    @rule(reach=_REACH)
    def purge(self, reach):
        doomed = [id for id, entry in self.model.entries.items() if entry.fields.scope == "/s/t"]
        with self._calling(reach) as api:
            assert api.purge(Filter(scopes=["/s/t"])).deleted_count == len(doomed)
        self._erased(doomed)

    @rule(choice=_CHOICE, others=st.sets(_ID, max_size=2), reach=_REACH)
    def delete(self, choice, others, reach):
        some = {self._pick_successor(choice), *others}
        with self._calling(reach) as api:
            doomed = sorted(filter(self.model.sees, some))
            assert api.delete(*some).deleted_count == len(doomed)
        self._erased(doomed)

    @rule()
    def prune(self):
        report, _ = self._upkeep(prune_below=0.1, prune_age={"nanos": 1})
        fields = {id: entry.fields for id, entry in self.model.entries.items()}
        doomed = [id for id in fields if fields[id].importance < 0.1 and not fields[id].pinned]
        assert sorted(report.pruned_ids) == sorted(doomed)
        self._erased(doomed)

    def _erased(self, doomed):
        for id in doomed:
            self.model.delete(id)
        self._seal(UPKEEP, self.api.revision())

    @rule(old=_CHOICE, new=_CHOICE, fields=_FIELDS)
    def merge(self, old, new, fields):
        """The contract leaves ties open, so the model checks the server's choices and follows."""
        like = self._pick(old, self.model.shown())
        self.commit([("put", self._free_id(new, but=like), self._like(like, fields))], "", "")
        report, revision = self._upkeep(merge_similarity=0.95)
        likeness = attrgetter("scope", "angle", "words")
        for merge in report.merges:
            shown = self.model.shown()
            kept, merged = shown[merge.kept_id], shown[merge.merged_id]
            assert likeness(kept) == likeness(merged)
            assert kept.outlasts(merged)
            assert not merged.pinned
            assert kept.pinned or kept.importance >= merged.importance
            self.model.merge(merge.kept_id, merge.merged_id)
        self._seal(UPKEEP, revision)
        loose = [each for each in self.model.shown().values() if not (each.pinned or each.expires)]
        assert len(set(map(likeness, loose))) == len(loose)

    def _upkeep(self, **policy):
        self.api.set_policy(**policy)
        return self.api.run_upkeep(), self.api.revision()

    @rule(replace=st.booleans())
    def move_to_a_restored_snapshot(self, replace):
        self._replay(self.replayer)
        if not replace:
            self.spare = self._new_tenant()
            self.spare.set_policy(self.spare.create_space("empty").name, prune_below=0.5)
        revision = self.spare.restore(self.api.save(), replace=replace).revision
        assert replace or self.spare.policy("empty").prune_below == 0.5
        if not replace:
            self.spare.drop_space("empty")
        assert self.spare.everything() == self.api.everything()
        self.api, self.spare = self.spare, self.api
        self.model.restore(revision)
        self._start_watching(self.api.save_with_token()[1], revision)

    @rule()
    def follow(self):
        self._replay(self.follower)

    def _replay(self, replica):
        mark = Fields(uuid.uuid4().hex, "/", 170, 1, pinned=True)
        self.commit([("delete", MARK), ("put", MARK, mark)], "", "")
        replica.follow(self.api, self.revisions[-1])
        present = Replica("", self.model)
        assert (replica.memories, replica.edges) == (present.memories, present.edges)

    @invariant()
    def agrees(self):
        limited = self.api.with_key(self.tokens[_LIMIT])
        check_reads(self.api, limited, self.model, self.revisions[len(self.revisions) // 2])

    def teardown(self):
        self.move_to_a_restored_snapshot(replace=True)
        self.agrees()


@pytest.fixture
def guarded(backend, tmp_path, monkeypatch):
    """A server with a hook and keys. An index that scans would slow down on other tests' data."""
    hook.install(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    given = Settings(
        tmp_path / "data",
        listen="127.0.0.1:0",
        store=backend.store(),
        index=backend.index(),
        embedder="none",
        hooks=(hook.NAME,),
        drain_seconds=0,
    )
    with factory.data_folder(given), factory.server(given) as server, connect(server) as channel:
        keys = Keys(server.engine.store)
        _, whole = keys.create(Role.admin, None, (), "whole")
        _, limited = keys.create(Role.write, None, [_LIMIT], "limited")
        yield channel, {"": whole, _LIMIT: limited}


def test_every_read_agrees_with_a_model_after_any_run_of_operations(guarded):
    run_state_machine_as_test(
        seed(1)(lambda: _Machine(*guarded)),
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
