"""Strands' MemoryStore and Storage."""

from memoryd.frameworks.strands.memory import Added, MemorydStore
from memoryd.frameworks.strands.storage import MemorydStorage

__all__ = ["Added", "MemorydStorage", "MemorydStore"]
