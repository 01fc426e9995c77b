"""An adapter's connection, and the space that it keeps its memories in."""

from collections.abc import Iterable
from typing import Literal, Self
from urllib.parse import unquote

from memoryd import AlreadyExistsError, Client, PermissionDeniedError
from memoryd.errors import invalid

Server = str | Client
# Who computes the vectors: the adapter's framework, the server, or nobody.
Embedder = Literal["framework", "server", "none"]


class Binding:
    """Connects, and creates the space, so that no first write settles its shape by chance.

    Adapters call the blocking client from a thread in their async methods. Frameworks start and
    end event loops as they like, and an asyncio channel belongs to one loop.
    """

    def __init__(
        self, server: Server, space: str | None, usual_space: str, embedder: Embedder
    ) -> None:
        self._owned = isinstance(server, str)
        client = Client(server) if isinstance(server, str) else server
        if not isinstance(client, Client):
            raise invalid("server", f"must be an address or a Client, not {server!r:.60}")
        if space is None:
            # A client's own space may be all that keeps its user from another.
            chosen = client._operations._space
            space = usual_space if chosen == "default" else chosen
        self.space = space
        self.client = client.with_options(space=space)
        self._embedder = embedder
        try:
            self._create()
        except BaseException:
            self.close()
            raise

    def __deepcopy__(self, _: object) -> Self:
        """Frameworks copy their agents whole, and a channel cannot be copied."""
        return self

    def start_over(self) -> None:
        """Erases the space, which also frees its vector size."""
        self.client.drop_space(self.space)
        self._create()

    def close(self) -> None:
        """A client that was passed in stays open for its owner."""
        if self._owned:
            self.client.close()

    def _create(self) -> None:
        try:
            own_vectors = self._embedder != "server"
            self.client.create_space(self.space, own_vectors=own_vectors, exist_ok=True)
        except AlreadyExistsError:
            # Text suits any space, but a framework's vectors must not meet another model's.
            if self._embedder == "framework":
                raise
        except PermissionDeniedError:
            # A caller who may not create spaces can still use one that is there.
            if all(each.name != self.space for each in self.client.spaces()):
                raise


def scope_of(labels: Iterable[str]) -> str:
    """The scope with one segment for each label, whatever characters it holds."""
    segments = []
    for label in labels:
        if not (isinstance(label, str) and label):
            raise invalid("a namespace's label", f"must be text, and not empty: {label!r:.60}")
        segments.append(label.replace("%", "%25").replace("/", "%2F"))
    return "/" + "/".join(segments)


def labels_of(scope: str) -> tuple[str, ...]:
    return tuple(unquote(segment) for segment in scope.split("/") if segment)
