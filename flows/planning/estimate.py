"""What `semlake plan` says: the size of a study, its prompts, and what may go wrong."""

from collections import Counter, defaultdict

from semlake.flows.jobs.base import Job, one_of_each
from semlake.flows.jobs.items import ItemsJob
from semlake.flows.jobs.sweeps import ScoringSweepJob
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning import budget, preflight
from semlake.flows.planning.plan import Plan
from semlake.lake.errors import SemlakeError

BYTES_PER_TOKEN = 4


class Estimate:
    def __init__(self, plan: Plan, warnings: list[str]) -> None:
        """`warnings` has what could not be downloaded, and is added to."""
        self._plan, self._left = plan, plan.select()
        facts = preflight.inspect(plan, plan.jobs, warnings.append)
        self._shapes = {label: (each["n_layers"], each["hidden_size"]) for label, each in facts.items()}
        for model in plan.study.settings.models:
            if not model.runs_on.is_served and not plan.study.spec(model).commit:
                if not model.shape:
                    raise SemlakeError(next(text for text in warnings if model.id in text))
                self._shapes[model.label] = model.shape

    def rows(self) -> list[dict]:
        rows: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for job in self._plan.jobs:
            size, n_bytes = job.size, budget.disk_bytes(job, self._shapes)
            rows[_row(job)].update({"planned": size, "done": size, "to do": 0, "bytes": n_bytes, "bytes to do": 0})
        for job in self._left:
            n_bytes = budget.disk_bytes(job, self._shapes)
            rows[_row(job)].update({"done": -job.size, "to do": job.size, "bytes to do": n_bytes})
        return [{"part": part, "unit": unit, **row} for (part, unit), row in rows.items()]

    def disks(self) -> list[budget.Disk]:
        return budget.disks(self._plan, self._left, self._shapes, runs_here=True, analyses=True)

    def gpu_memory(self) -> dict[str, tuple[int, int] | None]:
        """Returns the bytes for each model's weights and for its work, by its label."""
        models = (model for model in self._plan.study.settings.models if model.label in self._shapes)
        return {model.label: budget.gpu_bytes(self._plan, model, self._shapes[model.label]) for model in models}

    def hosted_costs(self) -> list[dict]:
        """Returns the requests and tokens that are left to ask of each server."""
        served = [job for job in self._left if job.runs_on.is_served]
        of_a_trial = {(job.kind, job.plan_part): _cost(job) for job in one_of_each(served) if isinstance(job, TrialJob)}
        costs: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for job in served:
            for what, amount in of_a_trial[job.kind, job.plan_part].items():
                costs[job.key["model"]][what] += job.size * amount
        return [{"model": model, **{what: round(n) for what, n in cost.items()}} for model, cost in costs.items()]

    def prompts(self) -> dict[str, str]:
        """Returns texts as the models will get them, by title."""
        found: dict[str, str] = {}
        for job in one_of_each(self._plan.jobs):
            match job:
                case TrialJob():
                    title = f"{job.part}, {job.subject.series.condition}"
                    found |= {title + more: prompt for more, prompt in job.paradigm.samples(job.subject).items()}
                case ScoringSweepJob():
                    found[job.part] = job.prompts(job.cues[:1])[0][0]
                case ItemsJob() if sample := job.items.sample:
                    found[job.part] = sample
        return found


def _row(job: Job) -> tuple[str, str]:
    if isinstance(job, TrialJob):
        return job.part + " (reliability)" * job.is_retest + " (asked twice)" * (job.kind == "repeats"), job.unit
    return job.part, "answers" if job.kind == "encodings" else job.unit


def _cost(job: TrialJob) -> dict[str, float]:
    if not (stages := job.paradigm.stages(job.sized_subject)):
        return {}
    prompt = (job.model.system_prompt or "") + job.paradigm.samples(job.subject)[""]
    return {
        "requests": 1,
        "input tokens": len(prompt.encode()) / BYTES_PER_TOKEN,
        "output tokens": stages[0].decoding.max_new_tokens,
        "most requests": len(stages),
    }
