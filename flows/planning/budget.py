"""What a study's work needs of this machine: room on each disk, and memory on its GPUs."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from semlake.extract.backends import hub
from semlake.extract.backends.architecture import Architecture, bytes_per_number
from semlake.extract.backends.protocol import ModelSpec
from semlake.flows.jobs.base import Job, one_of_each
from semlake.flows.jobs.patches import PatchJob
from semlake.flows.jobs.references import FileJob
from semlake.flows.jobs.states import StatesJob
from semlake.flows.jobs.surprisal import SurprisalJob
from semlake.flows.jobs.sweeps import SweepJob
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning.plan import Plan
from semlake.flows.study.downloads import local_copy
from semlake.flows.study.settings.models import ModelSettings
from semlake.flows.study.settings.sources import Source
from semlake.lake.contents import has_counts
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import TEXT_STRATEGIES

Shapes = dict[str, tuple[int, int]]
"""It has each model's number of blocks and hidden size, by label."""

BYTES_PER_SCORE, BYTES_PER_SWEPT_SCORE, BYTES_PER_PATCH, BYTES_PER_SENTENCE = 6, 5, 20, 80
BYTES_PER_CHARACTER = 8
"""The surprisals of a text's words take about this much, in their shard and their table together."""
SECONDS_TO_ASK_A_SIZE = 5
CUDA_BYTES = 1e9
"""This much is taken by CUDA itself, and by a batch's logits."""
TOKENS_IN_A_BATCH = 8192
"""A model also runs with room for fewer, but slowly."""


class Need(NamedTuple):
    what: str
    n_bytes: int | None
    """It is None if the size cannot be found out."""
    folder: Path
    way_out: str


class Disk(NamedTuple):
    free: float
    needs: list[Need]

    @property
    def needed(self) -> int:
        return sum(need.n_bytes or 0 for need in self.needs)

    @property
    def shortage(self) -> str | None:
        if self.needed <= self.free:
            return None
        folders = " and ".join(dict.fromkeys(str(need.folder) for need in self.needs))
        ways = ", or ".join(dict.fromkeys(need.way_out for need in self.needs))
        return (
            f"The work left needs about {self.needed / 1e9:,.2f} GB in {folders}, and that disk has "
            f"{self.free / 1e9:,.2f} GB free. Free some space, or {ways}."
        )


def disk_bytes(job: Job, shapes: Shapes) -> int:
    """States are counted uncompressed, and as 0 for a model whose shape is unknown."""
    match job:
        case TrialJob(unit="trials"):
            return job.size * job.paradigm.bytes_per_trial
        case TrialJob():
            return job.size * len(job.study.words) * BYTES_PER_SCORE
        case PatchJob():
            return job.size * BYTES_PER_PATCH
        case SurprisalJob():
            return job.n_characters * BYTES_PER_CHARACTER
        case SweepJob():
            return job.size * job.intervening.settings.n_words * BYTES_PER_SWEPT_SCORE
        case StatesJob() if job.model.label in shapes:
            n_blocks, width = shapes[job.model.label]
            return job.size * (job.items.window or 1) * len(job.layers(n_blocks)) * width * 4
    return job.size * BYTES_PER_SENTENCE if job.kind == "sentences" else 0


def check_disks(plan: Plan, jobs: Sequence[Job], shapes: Shapes, *, runs_here: bool, analyses: bool) -> None:
    """Refuses work that would fill a disk. It asks the network only for the sizes of files that are not here yet."""
    for disk in disks(plan, jobs, shapes, runs_here=runs_here, analyses=analyses):
        if disk.shortage:
            raise SemlakeError(disk.shortage)


def disks(plan: Plan, jobs: Sequence[Job], shapes: Shapes, *, runs_here: bool, analyses: bool) -> list[Disk]:
    """Returns what the jobs will write to each disk. Work that runs elsewhere downloads its weights there."""
    store, sizes = plan.study.store, [disk_bytes(job, shapes) for job in jobs]
    is_bucket = not store.storage.is_folder
    way_out = "move SEMLAKE_CACHE to another disk" if is_bucket else "choose another --lake"
    needs = [
        Need("the largest shard, on its way to the bucket", max(sizes, default=0), store.root, way_out)
        if is_bucket
        else Need("the lake's data", sum(sizes), store.root, f"{way_out}, or keep fewer layers"),
        Need("the analysis's scratch space", scratch_bytes(plan) * analyses, store.root, "set analysis.max_words"),
        *(_weights(plan, jobs) if runs_here else ()),
        *_downloads(jobs),
    ]
    by_device: dict[int, list[Need]] = defaultdict(list)
    for need in (need for need in needs if need.n_bytes != 0):
        by_device[_existing(need.folder).stat().st_dev].append(need)
    return [Disk(free_bytes(own[0].folder), own) for own in by_device.values()]


def scratch_bytes(plan: Plan) -> int:
    """Returns the size of the word-by-word matrices that the analysis keeps on disk at its peak."""
    study, held, settings = plan.study, plan.held, plan.study.settings.analysis.model_dump()
    jobs = one_of_each(plan.jobs)
    rows = [*held.series, *({**job.key, **job.row} for job in jobs if isinstance(job, TrialJob))]
    series = {(row["model"], row["paradigm"], row["condition"]) for row in rows if has_counts(row)}
    keys = [(job.kind, job.key) for job in jobs]
    keys += [(kind, shard.key) for kind, shards in held.shards.items() for shard in shards]
    n_references = len({key["reference"] for kind, key in keys if kind in ("vectors", "norms", "matrices")})
    families = {model.label: model.family for model in study.settings.models}
    members = {
        (families.get(key["model"], key["model"]), key["strategy"])
        for kind, key in keys
        if kind == ACTIVATIONS and not (study.items and key["strategy"].startswith((*TEXT_STRATEGIES,)))
    }
    # A behaviour's counts and PPMI are each kept as products and as cosines.
    n_matrices = 4 * len(series) + n_references
    if members:
        # While one model's layers are read, each of its behaviours is kept in several more forms.
        n_own = max(Counter(model for model, _, _ in series).values(), default=0)
        n_matrices += n_own * (len(settings["budgets"]) + 2 * len(settings["svd_dimensions"]))
        n_matrices += len(settings["controls"]) + len(settings["seeds"]) * (n_own + n_references + 2)
    if len({family for family, _ in members}) > 1:
        # A family's sum under each centring is kept twice, once as a checkpoint.
        n_matrices += (2 * len(members) + 1) * (2 + len(settings["seeds"]))
    n_words = len(study.words or held.vocabulary)
    return n_matrices * 4 * min(n_words, settings["max_words"] or n_words) ** 2


def gpu_bytes(plan: Plan, model: ModelSettings, shape: tuple[int, int]) -> tuple[int, int] | None:
    """Returns the memory for the model's weights and for its work, or None if its size is not known."""
    spec, (n_blocks, width) = plan.study.spec(model), shape
    spec = next((job.spec for job in plan.jobs if isinstance(job, SurprisalJob) and job.model == model), spec)
    each = bytes_per_number(spec.dtype)
    per_token = 2 * n_blocks * width * each
    if spec.commit:
        architecture = Architecture.of(spec)
        weights, per_token = architecture.weight_bytes(spec.dtype), architecture.cache_bytes_per_token(spec.dtype)
    elif model.parameters:
        weights = int(model.parameters * each)
    else:
        return None
    return weights, int(CUDA_BYTES + TOKENS_IN_A_BATCH * per_token)


def _weights(plan: Plan, jobs: Sequence[Job]) -> Iterator[Need]:
    loading = {
        (job.spec.id, job.spec.commit): (job.spec, job.model)
        for job in one_of_each(jobs)
        if job.spec and not job.runs_on.is_served and job.spec.random_seed is None
    }
    for spec, model in loading.values():
        size = _weights_to_download(spec, model)
        yield Need(f"the weights of {spec.id}", size, hub.cache_folder(), "move HF_HUB_CACHE to another disk")


def _weights_to_download(spec: ModelSpec, model: ModelSettings | None) -> int | None:
    if not spec.commit:  # not even its config could be had
        return int(2 * model.parameters) if model and model.parameters else None
    size = hub.bytes_to_download(spec)
    return Architecture.of(spec).weight_bytes(hub.saved_dtype(spec)) if size is None else size


def _downloads(jobs: Sequence[Job]) -> Iterator[Need]:
    for url, source in {job.source.url: job.source for job in jobs if isinstance(job, FileJob)}.items():
        if url and not local_copy(source):
            import pooch

            folder = Path(pooch.os_cache("semlake"))
            if not (folder / pooch.utils.unique_file_name(url)).exists():
                name, way_out = url.rpartition("/")[2], "name a copy on another disk with `file`"
                yield Need(f"the download of {name}", _size(source), folder, way_out)


def _size(source: Source) -> int | None:
    import httpx

    if source.download_bytes:
        return source.download_bytes
    with suppress(httpx.HTTPError, httpx.InvalidURL, KeyError, ValueError):
        whole = {"Accept-Encoding": "identity"}
        reply = httpx.head(source.url or "", headers=whole, follow_redirects=True, timeout=SECONDS_TO_ASK_A_SIZE)
        return int(reply.raise_for_status().headers["content-length"]) or None
    return None


def _existing(folder: Path) -> Path:
    return next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(_existing(folder)).free
