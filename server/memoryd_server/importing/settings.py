"""What the user says about the files, where their content does not settle it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

FORMATS = ("jsonl", "json", "csv", "tsv", "parquet")
SHAPES = ("plain", "chat", "mem0", "openmemory", "strands", "chroma", "qdrant", "mcp")

# Takes a place, which may be empty, and a remark for the user. It may be given the same remark for
# many rows and files, and need show it only once. So one that is about a single file names it.
Note = Callable[[str, str], None]


@dataclass(frozen=True)
class Settings:
    """Whatever is empty is recognised from the content."""

    note: Note
    format: str = ""
    shape: str = ""
    # Each field's column. With an empty one, no column fills the field.
    columns: Mapping[str, str] = field(default_factory=dict)
    text_columns: Collection[str] = ()
    encoding: str = ""
    delimiter: str = ""
    has_quotes: bool = True
    decimal_mark: str = ""
    timezone: tzinfo = UTC
    day_first: bool | None = None
    scope: str = ""
    with_vectors: bool = True
