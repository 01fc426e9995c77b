"""Every fixed limit. docs/operations.md lists them for users."""

KIB = 1024
MIB = 1024 * KIB

# Open at once, for each tenant. Streams are counted apart for watches, searches and the rest.
STREAMS = 256
CALLS = 512
# So many tenants can be at those limits together.
BUSY_TENANTS = 4
REFLECTIONS = 64
SPACES = 100_000
REQUEST_BYTES = 64 * MIB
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
QUERY_BYTES = 64 * KIB
HITS = 10_000
DIVERSE_HITS = 250
NEIGHBOURS = 50
WEIGHT = 10
WALK_DEPTH = 32
PAGE_MEMORIES = 10_000
PAGE_NAMES = 1000

FILTER_DEPTH = 16
FILTER_CONDITIONS = 1000
FILTER_VALUES = 100_000

NOTE_BYTES = 16 * KIB
ARTIFACT_BYTES = 64 * 1024 * MIB
SNAPSHOT_BYTES = 1024 * 1024 * MIB
