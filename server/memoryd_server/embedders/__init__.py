"""Chooses an embedder by name. Each adapter's libraries are imported only when it is chosen."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from memoryd_server.errors import SetupError, quoted

if TYPE_CHECKING:
    from memoryd_server.ports.embedder import Embedder

DEFAULT: str = "Xenova/all-MiniLM-L6-v2"

_ENTRY_POINTS = "memoryd.embedders"
# One letter and a colon is a Windows drive.
_PREFIXED = re.compile(r"(?P<prefix>\w[\w-]+):(?P<model>.*)")
_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?")


def open_embedder(
    name: str, *, url: str | None = None, api_key: str | None = None
) -> "Embedder | None":
    """The embedder of this name, or None for "none". Loads no model and sends no request."""
    if name == "none":
        return None
    if prefixed := _PREFIXED.fullmatch(name):
        return _open_prefixed(prefixed["prefix"], prefixed["model"], url, api_key)
    if url:
        raise SetupError(
            f"An embedder URL is set, but {quoted(name)} is a local model. "
            "To use the URL, name the embedder openai:MODEL."
        )

    from memoryd_server.embedders.local import LocalEmbedder
    from memoryd_server.embedders.sources import Folder, Repository

    if _REPOSITORY.fullmatch(name) and not Path(name).is_dir():
        return LocalEmbedder(Repository(name))
    if name and (folder := Path(name).expanduser()).is_dir():
        return LocalEmbedder(Folder(folder))
    raise SetupError(
        f"The embedder {name!r} is not a folder. Name a folder, a model hub repository "
        "(OWNER/NAME), openai:MODEL or none."
    )


def _open_prefixed(prefix: str, model: str, url: str | None, api_key: str | None) -> "Embedder":
    if prefix == "openai":
        from memoryd_server.embedders.openai import OpenAIEmbedder

        return OpenAIEmbedder(model, url=url, api_key=api_key)

    from importlib.metadata import entry_points

    plugins = entry_points(group=_ENTRY_POINTS)
    if prefix not in plugins.names:
        known = ", ".join(sorted({"openai", *plugins.names}))
        raise SetupError(f"No embedder has the prefix {quoted(prefix)}. Installed: {known}.")
    try:
        factory = plugins[prefix].load()
    except ImportError as error:
        raise SetupError(f"The embedder {quoted(prefix)} cannot be imported: {error}") from error
    embedder: Embedder = factory(model, url=url, api_key=api_key)
    return embedder
