"""The options that the benchmarks' commands share."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from benchmarks.corpus import LIMIT, Corpus
from benchmarks.sources import MOST_QUERIES, SOURCES, load_corpus


def count(least: int = 1, most: int | None = None) -> Callable[[str], int]:
    def number(text: str) -> int:
        value = int(text)
        if value < least or (most and value > most):
            bounds = f"from {least} to {most}" if most else f"at least {least}"
            raise argparse.ArgumentTypeError(f"must be {bounds}")
        return value

    return number


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str | None) -> None:
        shape = argparse.ArgumentDefaultsHelpFormatter
        # An abbreviation of an option could be a flag that is meant for the server.
        super().__init__(name, description=description, formatter_class=shape, allow_abbrev=False)
        self.add = self.add_argument
        self.add(
            "--folder",
            type=lambda name: Path(name).absolute(),
            default=platformdirs.user_cache_path("memoryd") / "benchmarks",
            help="holds the texts' vectors, and the data during a run",
        )

    def add_corpus(self, size: int, queries: int | None = None) -> None:
        self.add("--corpus", choices=SOURCES, default="wordnet", help="the texts")
        self.add("--corpus-folder", type=Path, help="holds its files, if Debian's folder does not")
        self.add("--size", type=count(LIMIT), default=size, help="memories to import")
        if queries:
            self.add("--queries", type=count(1, MOST_QUERIES), default=queries, help="to time")

    def add_peers(self) -> None:
        self.add("--peers", type=Path, default=Path(".tools/peers/bin/python"), help="their Python")

    def add_json(self) -> None:
        self.add("--json", type=Path, help="a file to write the figures to as well")

    def need_peers(self, options: argparse.Namespace) -> None:
        if not options.peers.exists():
            self.error(f"{options.peers} is missing; `make bench` installs the peers")


def corpus_of(options: argparse.Namespace) -> Corpus:
    queries = getattr(options, "queries", MOST_QUERIES)
    return load_corpus(options.corpus, options.corpus_folder, options.folder, options.size, queries)


@contextmanager
def scratch(options: argparse.Namespace) -> Iterator[Path]:
    """An empty folder. It is not under /tmp, which is often in memory, where a sync is free."""
    options.folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=options.folder, ignore_cleanup_errors=True) as name:
        yield Path(name)
