"""LangGraph's BaseStore."""

from memoryd.frameworks.langgraph.store import MemorydStore

__all__ = ["MemorydStore"]
