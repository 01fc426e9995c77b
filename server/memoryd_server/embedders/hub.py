"""Files of a model hub repository. What has been fetched once needs no network again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import huggingface_hub as hub
import msgspec
from huggingface_hub import errors

from memoryd_server.embedders.recipe import UnusableModel


class Commit(msgspec.Struct, frozen=True):
    """One state of a repository, so that a model's files belong together."""

    repository: str
    sha: str
    files: tuple[str, ...]

    def find(self, name: str) -> Path | None:
        if name not in self.files:
            return None
        cached = hub.try_to_load_from_cache(self.repository, name, revision=self.sha)
        if isinstance(cached, str):
            return Path(cached)
        with _reaching(self.repository):
            return Path(hub.hf_hub_download(self.repository, name, revision=self.sha))

    def base_model(self) -> str | None:
        """The one repository that the model card says this model was made from."""
        card = self.find("README.md")
        base = hub.ModelCard.load(card).data.get("base_model") if card else None
        if isinstance(base, list) and len(base) == 1:
            base = base[0]
        return base if isinstance(base, str) else None


def resolve(repository: str, revision: str = "") -> Commit:
    """The commit that this revision meant when it was first used on this machine.

    It is remembered, so that a push to the repository does not change a space's vectors.
    """
    revision = revision or "main"
    folder = hub.cached_assets_path("memoryd", repository, "commits")
    record = folder / f"{quote(revision, safe='')}.json"
    if record.is_file():
        return msgspec.json.decode(record.read_bytes(), type=Commit)
    with _reaching(repository):
        info = hub.model_info(
            repository, revision=revision, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT
        )
    files = tuple(file.rfilename for file in info.siblings or ())
    commit = Commit(repository, info.sha or revision, files)
    draft = record.with_suffix(f".{os.getpid()}")
    draft.write_bytes(msgspec.json.encode(commit))
    draft.replace(record)
    return commit


@contextmanager
def _reaching(repository: str) -> Iterator[None]:
    try:
        yield
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise UnusableModel(
            f"the model hub does not have {repository} at that revision, "
            "or asks for a token (HF_TOKEN)"
        ) from error
    # The hub's client lets its HTTP library's errors through, and that library varies by version.
    except Exception as error:
        raise UnusableModel(
            "it is not cached and could not be downloaded from the model hub. "
            "Check the server's network and disk, or start it with --embedder FOLDER"
        ) from error
