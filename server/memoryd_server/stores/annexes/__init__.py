"""The SQL for what is kept beside a space's memories."""

from memoryd_server.stores.annexes.artifacts import Artifacts
from memoryd_server.stores.annexes.erasure import Eraser
from memoryd_server.stores.annexes.keys import Keys
from memoryd_server.stores.annexes.links import Links
from memoryd_server.stores.annexes.past import Opinions, Versions

__all__ = ["Artifacts", "Eraser", "Keys", "Links", "Opinions", "Versions"]
