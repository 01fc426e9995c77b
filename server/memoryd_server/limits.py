"""Every stated limit. docs/limits.md lists them for users."""

KIB = 1024
MIB = 1024 * KIB

STREAMS = 256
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
QUERY_BYTES = 64 * KIB
HITS = 10_000
PAGE_MEMORIES = 10_000
PAGE_NAMES = 1000

FILTER_DEPTH = 16
FILTER_CONDITIONS = 1000
FILTER_VALUES = 100_000

SNAPSHOT_BYTES = 1024 * 1024 * MIB
