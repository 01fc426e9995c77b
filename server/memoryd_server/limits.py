"""Every fixed limit. docs/operations.md lists them for users."""

KIB = 1024
MIB = 1024 * KIB

# Open at once, for each tenant. Streams are counted apart for searches and the rest.
STREAMS = 256
WATCHES = 4096
CALLS = 512
# So many tenants can be at those limits together.
BUSY_TENANTS = 4
REFLECTIONS = 64
# Of a tenant's answers that wait for their readers, beside the newest.
UNREAD_BYTES = 8 * 1024 * MIB
# Of one server process.
CONNECTIONS = 16_384
SPACES = 100_000
REQUEST_BYTES = 64 * MIB
# At any depth. Each item of a list counts, and a vector counts once.
REQUEST_FIELDS = 2 * MIB
# Stock clients refuse messages over 4 MiB. The rest is room for the envelope.
RESPONSE_BYTES = 4 * MIB - 64 * KIB
MEMORY_BYTES = RESPONSE_BYTES - 64 * KIB

CONTENT_BYTES = MIB
METADATA_BYTES = MIB
METADATA_DEPTH = 32
# Ids, scopes, tags, kinds, sources, threads, model names and request ids.
NAME_BYTES = KIB
SPACE_NAME_BYTES = 256
SCOPE_DEPTH = 32
TAGS = 256
VECTOR_SIZE = 16_384

BATCH_ITEMS = 100_000
COMPARED_ITEMS = 10_000
# Of memories that one commit patches or reverts more than once.
REPEATED_BYTES = REQUEST_BYTES
QUERY_BYTES = 64 * KIB
HITS = 10_000
DIVERSE_HITS = 250
NEIGHBOURS = 50
# Of all hits together. Each neighbour counts as 1 KiB at least.
NEIGHBOUR_BYTES = 128 * MIB
WEIGHT = 10
WALK_DEPTH = 32
PAGE_MEMORIES = 10_000
PAGE_NAMES = 1000

FILTER_DEPTH = 16
FILTER_CONDITIONS = 1000
FILTER_VALUES = 100_000

SCHEMA_BYTES = 64 * KIB
SCHEMA_PATTERN_BYTES = 16 * MIB
# As `schema_cost` weighs a schema, and that times the length of a memory's metadata.
SCHEMA_WEIGHT = 65_536
SCHEMA_WORK = 256 * MIB

NOTE_BYTES = 16 * KIB
ARTIFACT_BYTES = 64 * 1024 * MIB
# Both packed and unpacked.
SNAPSHOT_BYTES = 1024 * 1024 * MIB
SNAPSHOT_EXPANSION = 100
