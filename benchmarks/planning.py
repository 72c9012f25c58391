"""Times `semlake plan`, and a run with nothing left to do, on finished studies of 2,500 and 25,000 shards.

Neither command reads more than the shards' records. So the shards are empty, and the later stages are only stamped as
done. The larger studies have ten times the words, or ten times the models.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w

from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning.beginning import describe
from semlake.flows.planning.plan import make_plan
from semlake.lake.contents import Contents
from semlake.lake.layout import RECORD
from semlake.lake.manifest import publish
from semlake.lake.records import Notes
from semlake.lake.sealed import serialize
from semlake.lake.status import STAGES, stamp
from semlake.lake.store import Store

SIZES = {"2,500 shards": (10, 250), "25,000, by words": (10, 2500), "25,000, by models": (100, 250)}
REPEATS = 3


def finished_study(folder: Path, n_models: int, n_words: int) -> list[str]:
    """Returns the arguments that name the study and its lake."""
    served = {"id": "m", "backend": "http", "base_url": "http://127.0.0.1:9/v1"}
    study = {
        "name": "s",
        "cues_per_shard": 1,
        "models": [served | {"label": f"m{number}"} for number in range(n_models)],
        "vocabulary": {"words": [f"word{number}" for number in range(n_words)]},
        "free_association": {"runs": 1},
    }
    folder.mkdir()
    (file := folder / "s.toml").write_text(tomli_w.dumps(study))
    describe(plan := make_plan(file, store := Store(folder / "lake")), {})
    for job in plan.jobs:
        assert isinstance(job, TrialJob)
        notes = Notes(rows=1, trials=1, paradigm=job.row, block=job.block, runs=[0, 1], is_served=True).document()
        (shard := store.layout.shard(job.kind, job.key)).mkdir(parents=True)
        (shard / RECORD).write_bytes(serialize({"key": job.key, "identity": job.identity, "notes": notes, "files": {}}))
    held, notes = Contents.load(store, "s"), {"files": {}, "headlines": [], "summary": [], "failed": {}}
    publish(store, [stamp("s", stage, held.description, held.data, **notes) for stage in STAGES])
    return [str(file), "--lake", store.address]


def seconds(command: str, arguments: list[str]) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "semlake", command, *arguments], capture_output=True, text=True)
    if done.returncode or (command == "run" and "Nothing is left to do" not in done.stderr):
        sys.exit(done.stderr)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        studies = {name: finished_study(Path(folder, name), *size) for name, size in SIZES.items()}
        for command in ("plan", "run"):
            rounds = [[seconds(command, each) for each in studies.values()] for _ in range(REPEATS)]
            medians = list(map(statistics.median, zip(*rounds, strict=True)))
            for name, median in zip(studies, medians, strict=True):
                print(f"{command:5}{name:20}{median:6.1f} s, {median / medians[0]:4.1f} times the first")


if __name__ == "__main__":
    main()
