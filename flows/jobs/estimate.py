"""What `semlake plan` says: the size of a study, its prompts, and what may go wrong."""

from collections import Counter, defaultdict

from semlake.flows.jobs import budget, preflight
from semlake.flows.jobs.planning import Plan
from semlake.lake.errors import SemlakeError


class Estimate:
    def __init__(self, plan: Plan, warnings: list[str]) -> None:
        """`warnings` has what could not be downloaded, and is added to."""
        self._plan = plan
        facts = preflight.inspect(plan, plan.jobs, warnings.append)
        self._shapes = {label: (each["n_layers"], each["hidden_size"]) for label, each in facts.items()}
        for model in plan.study.settings.models:
            if model.backend != "http" and not plan.study.spec(model).commit:
                if not model.shape:
                    raise SemlakeError(next(text for text in warnings if model.id in text))
                self._shapes[model.label] = model.shape

    def rows(self) -> list[dict]:
        rows: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for job in self._plan.jobs:
            left = job.remaining(self._plan.held)
            to_do = sum(rest.size for rest in left)
            rows[job.row_in_plan].update(
                {
                    "planned": job.size,
                    "done": job.size - to_do,
                    "to do": to_do,
                    "bytes": job.disk_bytes(self._shapes),
                    "bytes to do": sum(rest.disk_bytes(self._shapes) for rest in left),
                }
            )
        return [{"part": part, "unit": unit, **row} for (part, unit), row in rows.items()]

    def disks(self) -> list[budget.Disk]:
        return budget.disks(self._plan, self._plan.select(), self._shapes, runs_here=True, analyses=True)

    def gpu_memory(self) -> dict[str, tuple[int, int] | None]:
        """Returns the bytes for each model's weights and for its work, by its label."""
        models = (model for model in self._plan.study.settings.models if model.label in self._shapes)
        return {model.label: budget.gpu_bytes(self._plan, model, self._shapes[model.label]) for model in models}

    def hosted_costs(self) -> list[dict]:
        """Returns the requests and tokens that are left to ask of each server."""
        costs: dict[str, Counter[str]] = defaultdict(Counter)
        for job in (each for each in self._plan.jobs if each.backend_kind == "http"):
            for rest in job.remaining(self._plan.held):
                costs[rest.key["model"]].update(rest.hosted_cost)
        return [{"model": model, **cost} for model, cost in costs.items()]

    def prompts(self) -> dict[str, str]:
        one_each = {(job.part, job.key.get("condition")): job for job in self._plan.jobs}.values()
        return {title: text for job in one_each for title, text in job.samples().items()}
