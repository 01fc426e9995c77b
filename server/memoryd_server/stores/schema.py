"""The tables, which are the same in SQLite and PostgreSQL.

Users' text is kept as UTF-8 bytes: PostgreSQL text cannot hold NUL, and bytes sort the same in
every database. Times are as `times.moment` gives them. `bodies` seals each stored message.
"""

import hashlib
from typing import Any

from peewee import (
    SQL,
    AutoField,
    BigIntegerField,
    BlobField,
    CompositeKey,
    DoubleField,
    IntegerField,
    Model,
    NodeList,
    TextField,
)

FORMAT_VERSION = 3
# The name of a setting. A store lacks it while a migration fills it, and so cannot be served.
IDENTITY = "identity"


class _Serial(AutoField):
    """A number that is never given out twice, which in SQLite takes AUTOINCREMENT."""

    def ddl(self, ctx: Any) -> NodeList:
        column = super().ddl(ctx)
        in_sqlite = ctx.state.field_types["AUTO"] == "INTEGER"
        return NodeList((column, SQL("AUTOINCREMENT"))) if in_sqlite else column


class Setting(Model):
    name = TextField(primary_key=True)
    value = TextField()

    class Meta:
        table_name = "memoryd"


class Tenant(Model):
    """The row outlives an erasure, so that revisions never go back. So it holds no name."""

    digest = BlobField(primary_key=True)
    revision = BigIntegerField()
    # The sum of `weights` over its rows.
    size = BigIntegerField()

    @staticmethod
    def digest_of(name: bytes) -> bytes:
        return hashlib.sha256(name).digest()

    class Meta:
        table_name = "tenants"


class ApiKey(Model):
    id = BlobField(primary_key=True)
    revision = BigIntegerField(index=True)
    # `keys.Key` as MessagePack.
    body = BlobField()
    stamp = BigIntegerField()

    class Meta:
        table_name = "api_keys"


class Space(Model):
    """In the order of the fields of `records.Space`."""

    number = _Serial()
    tenant = BlobField()
    name = BlobField(null=True)
    model = BlobField()
    vector_size = IntegerField()
    revision = BigIntegerField()
    restored_revision = BigIntegerField()
    arrivals = BigIntegerField()
    keep_until = BigIntegerField()
    successor = IntegerField()
    paused_until = BigIntegerField()
    inherited = IntegerField()
    policy = BlobField()
    unsettled = IntegerField()
    linked = IntegerField()
    stamp = BigIntegerField()

    class Meta:
        table_name = "spaces"
        indexes = ((("tenant", "name"), True),)


Space.add_index(Space.keep_until, where=Space.name.is_null())


class Memory(Model):
    key = BigIntegerField(primary_key=True)
    space = IntegerField()
    # After the space's number. Were they two columns, PostgreSQL would read a whole space to find
    # some ids, whenever the space is newer than its statistics.
    id = BlobField()
    # Minus create_time, so that List reads one index forwards.
    age = BigIntegerField()
    expires = BigIntegerField(null=True)
    # The space, thread, create_time and key, packed to sort in that order. Null outside a thread.
    spot = BlobField(null=True)
    # The space, `usage.rank` and the key, packed likewise, for List's two other orders. Null at
    # the usual rank, where the key alone gives the order: most writes then touch neither index.
    by_importance = BlobField(null=True)
    by_access = BlobField(null=True)
    # The Memory message.
    body = BlobField()
    # Its successor's id, in the form of `id`.
    superseded_by = BlobField(null=True)

    class Meta:
        table_name = "memories"
        indexes = ((("id",), True), (("space", "age", "id"), False))


Memory.add_index(Memory.space, Memory.expires, Memory.id, where=Memory.expires.is_null(False))
for _field in (
    Memory.expires,
    Memory.spot,
    Memory.by_importance,
    Memory.by_access,
    Memory.superseded_by,
):
    Memory.add_index(_field, where=_field.is_null(False))


class Tally(Model):
    """How many memories of exactly one scope have a tag. The empty tag counts them all."""

    space = IntegerField()
    # As `scopes.prefix` gives it.
    scope = BlobField()
    tag = BlobField()
    count = BigIntegerField()

    class Meta:
        table_name = "tallies"
        primary_key = CompositeKey("space", "scope", "tag")


class Change(Model):
    """The log: an entry for each revision of each space."""

    space = IntegerField()
    revision = BigIntegerField()
    # The space's revision before, which shows a reader that no entry is missing.
    previous = BigIntegerField()
    time = BigIntegerField(index=True)
    # Little-endian 64-bit integers.
    keys = BlobField()
    # `log.Notes` as MessagePack, or empty.
    notes = BlobField()
    # The stamp of `previous`. That of the latest revision is in the space's row.
    previous_stamp = BigIntegerField()

    class Meta:
        table_name = "changes"
        primary_key = CompositeKey("space", "revision")


class Receipt(Model):
    tenant = BlobField()
    request_id = BlobField()
    time = BigIntegerField(index=True)
    digest = BlobField()
    response = BlobField()

    class Meta:
        table_name = "receipts"
        primary_key = CompositeKey("tenant", "request_id")


class Version(Model):
    """A memory as it was before a write. Keys from here on are in `Space.family_keys`."""

    key = BigIntegerField()
    number = BigIntegerField()
    revision = BigIntegerField()
    written = BigIntegerField()
    replaced = BigIntegerField(index=True)
    # The Memory message, without the fields that are in pieces.
    body = BlobField()
    # The digests of those pieces, in order and sealed, or empty.
    pieces = BlobField()

    class Meta:
        table_name = "versions"
        primary_key = CompositeKey("key", "number")


class Piece(Model):
    """Part of a large field, kept once for all the versions of one memory that have it."""

    key = BigIntegerField()
    digest = BlobField()
    data = BlobField()

    class Meta:
        table_name = "pieces"
        primary_key = CompositeKey("key", "digest")


class Opinion(Model):
    key = BigIntegerField()
    number = BigIntegerField()
    # The SnapshotFeedback message.
    body = BlobField()

    class Meta:
        table_name = "feedback"
        primary_key = CompositeKey("key", "number")


class Edge(Model):
    source = BigIntegerField()
    target = BigIntegerField(index=True)
    relation = BlobField()
    from_id = BlobField()
    to_id = BlobField()
    # -1 once it is removed. The row then still names the relation, which the log may not.
    weight = DoubleField()

    class Meta:
        table_name = "edges"
        primary_key = CompositeKey("source", "target", "relation")


class Blob(Model):
    """An artifact. While it is loose, it has no key, memory or body."""

    number = BigIntegerField(primary_key=True)
    family = IntegerField()
    key = BlobField(null=True)
    memory = BigIntegerField(null=True)
    keep_until = BigIntegerField()
    # The Artifact message.
    body = BlobField(null=True)

    class Meta:
        table_name = "artifacts"
        indexes = ((("family", "key"), True), (("memory", "key"), False))


Blob.add_index(Blob.keep_until, where=Blob.key.is_null())


class Chunk(Model):
    blob = BigIntegerField()
    position = IntegerField()
    data = BlobField()

    class Meta:
        table_name = "chunks"
        primary_key = CompositeKey("blob", "position")


TABLES = (
    Setting,
    Tenant,
    ApiKey,
    Space,
    Memory,
    Tally,
    Change,
    Receipt,
    Version,
    Piece,
    Opinion,
    Edge,
    Blob,
    Chunk,
)
