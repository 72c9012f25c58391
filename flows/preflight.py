"""Checks that the jobs can be done, before the lake is touched and before any weights are loaded."""

from collections.abc import Sequence
from typing import Any

from semlake.analysis.steps.checks import check_settings
from semlake.extract.backends import hub
from semlake.extract.backends.tokenizer import encode_prompts, load_tokenizer
from semlake.extract.readers.files import existing_file
from semlake.flows.jobs.base import Job
from semlake.flows.jobs.references import BertJob, FileJob, SentenceJob
from semlake.flows.jobs.states import StatesJob
from semlake.flows.jobs.texts import TextStatesJob
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.settings.models import ModelSettings
from semlake.flows.study import Study
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.sealed import Document

# Raw data and the tables built from it. The first two are from benchmarks/lake.py; the rest are estimates.
BYTES_PER_TRIAL = {"forced_choice": 190, "free_association": 130, "scored_choice": 90}
BYTES_PER_SCORE = 6
BYTES_PER_SENTENCE = 80


def check(study: Study, jobs: Sequence[Job]) -> dict[str, Document]:
    """Returns what the configs say of each model that has work to do."""
    _check_analysis(study)
    for job in jobs:
        if isinstance(job, SentenceJob):
            for path in job.settings.files:
                existing_file(path)
        elif isinstance(job, FileJob) and job.source.file:
            _ = job.table  # read now, and kept for when the job runs
        elif isinstance(job, BertJob):
            hub.load_config(job.spec)
    facts = {}
    for model in study.settings.models:
        if own := [job for job in jobs if job.model == model and job.kind != "offers"]:
            facts[model.label] = _check_model(study, model, own)
    shapes = {label: (f["n_layers"], f["hidden_size"]) for label, f in facts.items() if f}
    needed, free = sum(disk_bytes(job, shapes) for job in jobs), study.store.free_bytes()
    if needed > free:
        raise SemlakeError(
            f"The work left needs about {needed / 1e9:.2f} GB, and {study.lake} has {free / 1e9:.2f} GB free. "
            "Free some space, choose another --lake, or keep fewer layers."
        )
    return facts


def disk_bytes(job: Job, shapes: dict[str, tuple[int, int]]) -> int:
    """States are counted uncompressed. Those of a model whose shape is unknown count as 0."""
    if isinstance(job, TrialJob):
        return job.size * (
            BYTES_PER_TRIAL[job.part] if job.unit == "trials" else BYTES_PER_SCORE * len(job.study.words)
        )
    if isinstance(job, StatesJob) and job.kind == ACTIVATIONS and job.model.label in shapes:
        n_blocks, width = shapes[job.model.label]
        return job.size * job.vectors_per_item * len(job.layers(n_blocks)) * width * 4
    return job.size * BYTES_PER_SENTENCE if isinstance(job, SentenceJob) else 0


def _check_analysis(study: Study) -> None:
    settings, store = study.settings, study.store
    models = {
        *(model.label for model in settings.models),
        *(store.find_study(study.name) or {}).get("models", ()),
    }
    vectors = {shard.key["reference"] for shard in store.shards("vectors", study=study.name)}
    vectors |= {file.name for file in settings.vectors} | ({"bert"} if settings.bert else set())
    check_settings(settings.analysis, study.words, study.items, models, vectors)


def _check_model(study: Study, model: ModelSettings, jobs: Sequence[Job]) -> Document:
    spec, needs = study.spec(model), study.needs(model)
    collects = any(isinstance(job, TrialJob) for job in jobs)
    if model.backend == "http":
        from semlake.extract.backends.http import HttpBackend

        HttpBackend(spec, needs).close()  # asks the server whether it samples and keeps to a constraint
        return {}
    if model.backend == "vllm" and collects:
        from semlake.extract.backends.vllm import check_needs

        check_needs(spec, needs)
    config, tokenizer = hub.load_config(spec), load_tokenizer(spec)
    if config.is_encoder_decoder:
        raise SemlakeError(f"{model.label} is an encoder-decoder model. semlake runs decoders and encoders.")
    if not hub.generates(config) and (collects or any(job.part == "generated" for job in jobs)):
        raise SemlakeError(f"{model.label} cannot generate text, and the study asks it to.")
    if collects and needs.chat:
        _check_chat_template(model, tokenizer)
    for job in jobs:
        if isinstance(job, StatesJob):
            job.layers(config.num_hidden_layers)
        if isinstance(job, TextStatesJob):
            job.encode(tokenizer, config)
            if job.strategy == "cls" and hub.generates(config):
                raise SemlakeError(
                    f"The first token of {model.label} sees nothing of a text. Use `last` or `mean`, not `cls`."
                )
    return {
        "architecture": config.model_type,
        "n_parameters": hub.count_parameters(config),
        "n_layers": config.num_hidden_layers,
        "hidden_size": config.hidden_size,
    }


def _check_chat_template(model: ModelSettings, tokenizer: Any) -> None:
    from jinja2 import TemplateError

    if not tokenizer.chat_template:
        raise SemlakeError(f'{model.label} has no chat template. Set style = "few_shot" for its paradigms.')
    try:
        encode_prompts(tokenizer, ["?"], chat=True, system_prompt=model.system_prompt)
    except TemplateError as error:
        raise SemlakeError(f"The chat template of {model.label} refuses the prompt: {error}") from None
