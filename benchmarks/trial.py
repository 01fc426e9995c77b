"""Measures one system in a process of its own, so that a peer runs on its own Python packages."""

import gc
import pickle
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus import Corpus
from benchmarks.figures import Figure
from benchmarks.systems import open_system
from benchmarks.workloads import WORKLOADS, import_memories

_TRIAL = "trial.pickle"
_OUTCOME = "outcome.pickle"


@dataclass(frozen=True)
class Outcome:
    description: str
    figures: list[Figure]


@dataclass(frozen=True)
class Trial:
    system: str
    flags: list[str]
    workloads: list[str]
    corpus: Corpus

    def run(self, python: Path, folder: Path) -> Outcome:
        (folder / _TRIAL).write_bytes(pickle.dumps(self))
        script = f"from {__name__} import measure; measure()"
        command: list[str | Path] = [python.absolute(), "-c", script, folder.absolute()]
        if subprocess.call(command, cwd=Path(__file__).parent.parent):
            raise SystemExit(f"Measuring {self.system} failed.")
        outcome: Outcome = pickle.loads((folder / _OUTCOME).read_bytes())
        return outcome


def measure() -> None:
    folder = Path(sys.argv[1])
    trial: Trial = pickle.loads((folder / _TRIAL).read_bytes())
    with closing(open_system(trial.system, folder, trial.flags)) as system:
        # Otherwise the collector's passes over the corpus would be charged to the system.
        gc.freeze()
        figures = [import_memories(system, trial.corpus)]
        for name in trial.workloads:
            figures.extend(WORKLOADS[name](system, trial.corpus))
        outcome = Outcome(system.description, figures)
    (folder / _OUTCOME).write_bytes(pickle.dumps(outcome))
