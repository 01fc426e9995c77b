"""Every query of the SQL stores, each turned into SQL once.

Building a peewee query costs many times more than running it. So a statement is a function that
builds one around placeholders, and is called once for each database and number of arguments.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from peewee import (
    EXCLUDED,
    SQL,
    Case,
    ColumnBase,
    Database,
    Expression,
    NodeList,
    Select,
    Tuple,
    chunked,
    fn,
)

from memoryd_server.model.records import ARRIVAL_BITS
from memoryd_server.stores import weights
from memoryd_server.stores.schema import (
    Blob,
    Change,
    Memory,
    Receipt,
    Setting,
    Space,
    Tally,
    Tenant,
    Version,
)

Statement = Callable[..., Any]


class _Argument(ColumnBase):
    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def __sql__(self, ctx: Any) -> Any:
        return ctx.value(self.position, converter=False)


class Compiler:
    def __init__(self, database: Database, execute: Callable[[str, Sequence[Any]], Any]) -> None:
        self._execute = execute
        self._database = database
        self._compile = cache(self._compile_once)

    def _compile_once(self, statement: Statement, count: int) -> tuple[str, list[int] | None]:
        query = statement(*map(_Argument, range(count)))
        text, order = self._database.get_sql_context().sql(query).query()
        # SQLite would plan a statement anew on each run if its limit were a bare parameter.
        text = text.replace("LIMIT ?", "LIMIT ? + 0")
        return text, None if order == list(range(count)) else order

    def run(self, statement: Statement, arguments: Sequence[Any]) -> Any:
        text, order = self._compile(statement, len(arguments))
        values = arguments if order is None else [arguments[position] for position in order]
        return self._execute(text, values)


# Every value in a statement must be an argument or SQL text.
_ZERO = SQL("0")
# PostgreSQL's driver holds all the rows of a result, so a large body is read by itself.
_SMALL_BODY = Case(None, [(fn.LENGTH(Memory.body) <= SQL("65536"), Memory.body)])
_RECORD = (Memory.key, _SMALL_BODY)
_SPACE = Space._meta.sorted_fields
_MEMORY = Memory._meta.sorted_fields


def settings() -> Any:
    return Setting.select(Setting.name, Setting.value)


def add_setting(name: Any, value: Any) -> Any:
    return Setting.insert(name=name, value=value).returning()


def erase_setting(name: Any) -> Any:
    return Setting.delete().where(Setting.name == name)


def tenants(after: Any, limit: Any) -> Any:
    later = Space.select(Space.tenant).where(Space.tenant > after, Space.name.is_null(False))
    return later.distinct().order_by(Space.tenant).limit(limit)


def totals(no_tag: Any) -> Any:
    named = Space.name.is_null(False)
    memories = Tally.select(fn.SUM(Tally.count)).join(Space, on=Tally.space == Space.number)
    parts = (
        Space.select(fn.COUNT(Space.tenant.distinct())).where(named),
        Space.select(fn.COUNT(Space.number)).where(named),
        memories.where(named, Tally.tag == no_tag),
        Tenant.select(fn.SUM(Tenant.size)),
    )
    return Select(columns=parts)


def tenant(digest: Any) -> Any:
    return Tenant.select(Tenant.revision, Tenant.size).where(Tenant.digest == digest)


def revisions(*digests: Any) -> Any:
    return Tenant.select(Tenant.digest, Tenant.revision).where(Tenant.digest.in_(digests))


def add_to_tenant(digest: Any, revisions: Any, size: Any) -> Any:
    sums = {Tenant.revision: Tenant.revision + revisions, Tenant.size: Tenant.size + size}
    return (
        Tenant.insert(digest=digest, revision=revisions, size=size)
        .on_conflict(conflict_target=[Tenant.digest], update=sums)
        .returning(Tenant.revision, Tenant.size)
    )


def all_spaces() -> Any:
    return Space.select(*_SPACE)


def space_by_name(tenant: Any, name: Any) -> Any:
    return all_spaces().where(Space.tenant == tenant, Space.name == name)


def space_by_number(tenant: Any, number: Any) -> Any:
    return all_spaces().where(Space.number == number, Space.tenant == tenant)


def spaces_after(tenant: Any, name: Any, limit: Any) -> Any:
    named = all_spaces().where(Space.tenant == tenant, Space.name > name)
    return named.order_by(Space.name).limit(limit)


def space_count(tenant: Any) -> Any:
    return Space.select(fn.COUNT(Space.tenant)).where(Space.tenant == tenant)


def unnamed_spaces(tenant: Any) -> Any:
    return all_spaces().where(Space.tenant == tenant, Space.name.is_null())


def spaces_with_expired(now: Any) -> Any:
    due = Memory.select(Memory.space).where(Memory.expires <= now)
    return all_spaces().where(Space.name.is_null(False), Space.number.in_(due))


def spaces_changed_since(time: Any) -> Any:
    changed = Change.select(Change.space).where(Change.time >= time)
    return all_spaces().where(Space.name.is_null(False), Space.number.in_(changed))


def spaces_to_erase(now: Any) -> Any:
    return all_spaces().where(Space.name.is_null(), Space.keep_until < now)


def space_positions() -> Any:
    return Space.select(Space.number, Space.revision, Space.stamp).where(Space.name.is_null(False))


def add_space(*values: Any) -> Any:
    return Space.insert_many([values], _SPACE[1:]).returning(Space.number)


def save_space(number: Any, *values: Any) -> Any:
    return Space.update(dict(zip(_SPACE[1:], values, strict=True))).where(Space.number == number)


def body(key: Any) -> Any:
    return Memory.select(Memory.body).where(Memory.key == key)


def by_ids(*ids: Any) -> Any:
    return Memory.select(*_RECORD).where(Memory.id.in_(ids))


def superseded_by(*ids: Any) -> Any:
    return Memory.select(*_RECORD).where(Memory.superseded_by.in_(ids))


def by_keys(*keys: Any) -> Any:
    return Memory.select(*_RECORD).where(Memory.key.in_(keys)).order_by(Memory.key)


def remains(key: Any) -> Any:
    return Memory.select(Memory.id, Memory.age, Memory.expires).where(Memory.key == key)


def places(*keys: Any) -> Any:
    return Memory.select(Memory.key, Memory.age, Memory.id).where(Memory.key.in_(keys))


def by_arrival(end: Any, after: Any, limit: Any) -> Any:
    later = Memory.select(*_RECORD).where(Memory.key > after, Memory.key < end)
    return later.order_by(Memory.key).limit(limit)


def newest(space: Any, age: Any, id_: Any, limit: Any) -> Any:
    return (
        Memory.select(*_RECORD, Memory.age, Memory.id)
        .where(Memory.space == space, Tuple(Memory.age, Memory.id) > Tuple(age, id_))
        .order_by(Memory.age, Memory.id)
        .limit(limit)
    )


def oldest(space: Any, age: Any, id_: Any, limit: Any) -> Any:
    return (
        Memory.select(*_RECORD, Memory.age, Memory.id)
        .where(Memory.space == space, Tuple(Memory.age, Memory.id) < Tuple(age, id_))
        .order_by(Memory.age.desc(), Memory.id.desc())
        .limit(limit)
    )


def _ranked(field: Any, start: Any, before: Any, limit: Any) -> Any:
    earlier = Memory.select(*_RECORD, field).where(field > start, field < before)
    return earlier.order_by(field.desc()).limit(limit)


def _unranked(field: Any, start: Any, before: Any, limit: Any) -> Any:
    earlier = Memory.select(*_RECORD).where(Memory.key >= start, Memory.key < before)
    return earlier.where(field.is_null()).order_by(Memory.key.desc()).limit(limit)


by_importance = partial(_ranked, Memory.by_importance), partial(_unranked, Memory.by_importance)
by_access = partial(_ranked, Memory.by_access), partial(_unranked, Memory.by_access)


def expired(space: Any, now: Any, expires: Any, id_: Any, limit: Any) -> Any:
    return (
        Memory.select(*_RECORD, Memory.expires, Memory.id)
        .where(Memory.space == space, Memory.expires <= now)
        .where(Tuple(Memory.expires, Memory.id) > Tuple(expires, id_))
        .order_by(Memory.expires, Memory.id)
        .limit(limit)
    )


def around(reach: Any, *spots: Any) -> Any:
    """Each spot comes between the start and the end of its thread."""
    sides = []
    for number, (start, spot, end) in enumerate(chunked(spots, 3)):
        keys = Memory.select(Memory.key).limit(reach)
        before = keys.where(Memory.spot > start, Memory.spot < spot).order_by(Memory.spot.desc())
        after = keys.where(Memory.spot > spot, Memory.spot < end).order_by(Memory.spot)
        columns = [SQL(f"{number}, key")]
        sides += [Select([side.alias("side")], columns) for side in (before, after)]
    return NodeList(sides, glue=" UNION ALL ")


def put_memories(*values: Any) -> Any:
    return (
        Memory.insert_many(list(chunked(values, len(_MEMORY))), _MEMORY)
        .on_conflict(conflict_target=[Memory.key], preserve=_MEMORY[3:])
        .returning()
    )


def weigh_memories(*keys: Any) -> Any:
    return Memory.select(fn.SUM(weights.OF_ROW[Memory])).where(Memory.key.in_(keys))


def erase_memories(*keys: Any) -> Any:
    return Memory.delete().where(Memory.key.in_(keys))


def erase_first_memories(start: Any, end: Any, limit: Any) -> Any:
    first = Memory.alias()
    keys = first.select(first.key).where(first.key >= start, first.key < end)
    return weights.deletion(Memory, Memory.key.in_(keys.order_by(first.key).limit(limit)))


def add_to_tallies(*values: Any) -> Any:
    fields = (Tally.space, Tally.scope, Tally.tag, Tally.count)
    return (
        Tally.insert_many(list(chunked(values, len(fields))), fields)
        .on_conflict(conflict_target=fields[:3], update={Tally.count: Tally.count + EXCLUDED.count})
        .returning(*fields, weights.OF_ROW[Tally])
    )


def erase_empty_tallies(space: Any, *scopes: Any) -> Any:
    return weights.deletion(
        Tally, Tally.space == space, Tally.scope.in_(scopes), Tally.count == _ZERO
    )


def count(space: Any, no_tag: Any, start: Any, end: Any) -> Any:
    subtree = Tally.space == space, Tally.scope >= start, Tally.scope < end
    return Tally.select(fn.SUM(Tally.count)).where(*subtree, Tally.tag == no_tag)


def scope_counts(space: Any, no_tag: Any, end: Any, after: Any, limit: Any) -> Any:
    return (
        Tally.select(Tally.count, Tally.scope)
        .where(Tally.space == space, Tally.scope > after, Tally.scope < end, Tally.tag == no_tag)
        .order_by(Tally.scope)
        .limit(limit)
    )


def tag_counts(space: Any, start: Any, end: Any, after: Any, limit: Any) -> Any:
    return (
        Tally.select(fn.SUM(Tally.count), Tally.tag)
        .where(Tally.space == space, Tally.scope >= start, Tally.scope < end, Tally.tag > after)
        .group_by(Tally.tag)
        .order_by(Tally.tag)
        .limit(limit)
    )


def changes(space: Any, since: Any) -> Any:
    later = Change.select(Change.previous, Change.keys, Change.revision)
    return later.where(Change.space == space, Change.revision > since).order_by(Change.revision)


def next_change(space: Any, since: Any) -> Any:
    later = Change.select(Change.previous, Change.previous_stamp)
    later = later.where(Change.space == space, Change.revision > since)
    return later.order_by(Change.revision).limit(SQL("1"))


def log_after(space: Any, since: Any, limit: Any) -> Any:
    later = Change.select(Change.revision, Change.previous, Change.time, Change.keys, Change.notes)
    later = later.where(Change.space == space, Change.revision > since)
    return later.order_by(Change.revision).limit(limit)


def add_change(*values: Any) -> Any:
    return Change.insert_many([values], Change._meta.sorted_fields).returning()


def receipt(tenant: Any, request_id: Any) -> Any:
    return Receipt.select(Receipt.digest, Receipt.response).where(
        Receipt.tenant == tenant, Receipt.request_id == request_id
    )


def add_receipt(*values: Any) -> Any:
    return Receipt.insert_many([values], Receipt._meta.sorted_fields).returning()


def old_changes(before: Any, limit: Any) -> Any:
    old = Change.select(Space.tenant, Change.space, Change.revision).where(Change.time < before)
    return old.join(Space, on=Change.space == Space.number).order_by(Change.time).limit(limit)


def trim_changes(before: Any, space: Any, *revisions: Any) -> Any:
    named = Change.space == space, Change.revision.in_(revisions)
    return weights.deletion(Change, *named, Change.time < before)


def old_receipts(before: Any, limit: Any) -> Any:
    old = Receipt.select(Receipt.tenant, Receipt.tenant.alias("owner"), Receipt.request_id)
    return old.where(Receipt.time < before).order_by(Receipt.time).limit(limit)


def trim_receipts(before: Any, tenant: Any, *request_ids: Any) -> Any:
    named = Receipt.tenant == tenant, Receipt.request_id.in_(request_ids)
    return weights.deletion(Receipt, *named, Receipt.time < before)


def spaces_with_old_versions(before: Any, limit: Any) -> Any:
    """Those that the very oldest belong to."""
    family = Expression(Version.key, ">>", SQL(str(ARRIVAL_BITS)))
    old = Version.select(family).where(Version.replaced < before).order_by(Version.replaced)
    own = fn.COALESCE(fn.NULLIF(Space.inherited, _ZERO), Space.number)
    return all_spaces().where(own.in_(old.limit(limit)))


def erase_receipts(tenant: Any) -> Any:
    return weights.deletion(Receipt, Receipt.tenant == tenant)


def families_with_loose_artifacts(now: Any) -> Any:
    return Blob.select(Blob.family).where(Blob.key.is_null(), Blob.keep_until <= now).distinct()


def erase_tallies(space: Any) -> Any:
    return weights.deletion(Tally, Tally.space == space)


def erase_changes(space: Any) -> Any:
    return weights.deletion(Change, Change.space == space)


def erase_space(space: Any) -> Any:
    return Space.delete().where(Space.number == space)
