"""Times collection and extraction beside plain transformers, and vLLM and llama.cpp where installed.

    python benchmarks/collect.py [--json] [--model ID] [--dtype D] [--device D] [--command]

Every contender gets the same chat prompts of the paper's length, in the same precision.
"""

import argparse
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers

from semlake.extract import stimuli
from semlake.extract.backends.http import NEUTRAL_FIELDS, HttpBackend
from semlake.extract.backends.hub import end_tokens, model_folder
from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.local.paths import PLAIN
from semlake.extract.backends.presentation import encode_prompts
from semlake.extract.backends.protocol import Backend, Decoding, ModelSpec, Needs, Request
from semlake.extract.backends.vllm import VllmBackend
from semlake.extract.paradigms.asking import render
from semlake.extract.paradigms.trials import attempt_seed
from semlake.extract.readers.sentences import corpus_files, find_sentences
from semlake.extract.states.contexts import Context, in_sentences
from semlake.extract.states.words import word_states
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning.plan import make_plan
from semlake.flows.study.settings.file import load_study_file
from semlake.lake.store import Store

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.servers import find_llama_server, llama_server, write_gguf

CORPUS = Path(stimuli.__file__).with_name("narratives.jsonl")
NEEDS = Needs(chat=True, sampling=True)
SLOTS = 8
Work = tuple[list[Request], Decoding]


def frequent_words(n: int) -> list[str]:
    counts = Counter(re.findall(r"\b[a-z]{4,}\b", " ".join(corpus_files([CORPUS]))))
    return [word for word, _ in counts.most_common(n)]


def write_study(folder: Path, spec: ModelSpec, paradigms: str) -> Path:
    model = f'{{id = {json.dumps(spec.id)}, dtype = "{spec.dtype}", device = "{spec.device}"}}'
    nouns = load_study_file("quickstart").vocabulary
    assert nouns
    words = json.dumps([word for words in nouns.categories.values() for word in words])
    path = folder / "study.toml"
    path.write_text(f'name = "benchmark"\nmodels = [{model}]\n[vocabulary]\nwords = {words}\n{paradigms}')
    return path


def first_attempts(study: Path, paradigm: str) -> list[Work]:
    """Each shard's requests, exactly as `collect` would send them."""
    found = []
    for job in make_plan(study, Store(study.with_name("unused"))).jobs:
        if isinstance(job, TrialJob) and job.part == paradigm:
            trials, stage = (
                job.subject.items.trials(job.work.cues, job.work.runs),
                job.paradigm.stages(job.subject)[0],
            )
            seeds = [attempt_seed(0, trial_id, 1) for trial_id in job.subject.series.trial_ids(trials)]
            prompts = (render(stage.template, trial, job.paradigm.n_asked) for trial in trials)
            found.append((list(map(Request, prompts, seeds)), stage.decoding))
    return found


def rate(n: int, function: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return n / (time.perf_counter() - start)


@torch.inference_mode()
def plain_generate(module: Any, tokenizer: Any, ends: list[int], requests: list[Request], decoding: Decoding) -> None:
    ids = encode_prompts(tokenizer, [request.prompt for request in requests], chat=True)
    batch = tokenizer.pad({"input_ids": ids}, padding_side="left", return_tensors="pt").to(module.device)
    sampling = (
        {"temperature": decoding.temperature, "top_p": decoding.top_p, "top_k": 0} if decoding.temperature else {}
    )
    found = module.generate(
        **batch,
        do_sample=bool(sampling),
        max_new_tokens=decoding.max_new_tokens,
        eos_token_id=ends,
        **sampling,
    )
    tokenizer.batch_decode(found[:, batch["input_ids"].shape[1] :])


@torch.inference_mode()
def plain_states(module: Any, tokenizer: Any, contexts: list[Context]) -> None:
    for context in contexts:
        encoded = tokenizer(context.text, return_offsets_mapping=True, return_tensors="pt")
        starts, ends = encoded.pop("offset_mapping")[0].T
        hidden = module.base_model(**encoded.to(module.device), output_hidden_states=True).hidden_states
        torch.stack(hidden)[:, 0, (starts < context.end) & (ends > context.start)].float().mean(dim=1).cpu()


@contextmanager
def llama_cpp(spec: ModelSpec, folder: Path) -> Iterator[Backend]:
    write_gguf(model_folder(spec, weights=True), folder / "model.gguf")
    server = llama_server(folder / "model.gguf", threads=torch.get_num_threads(), slots=SLOTS, context=512)
    # semlake turns the prompt cache off, so that seeds repeat. Here llama.cpp gets its best speed.
    with server as url, patch.dict(NEUTRAL_FIELDS, cache_prompt=True):
        yield HttpBackend(replace(spec, base_url=url), NEEDS)


@contextmanager
def vllm(spec: ModelSpec, folder: Path) -> Iterator[Backend]:
    yield VllmBackend(spec, NEEDS)


def compare(spec: ModelSpec, folder: Path, scale: int, batch_sizes: list[int]) -> dict[str, Any]:
    study = write_study(folder, spec, f"[forced_choice]\nshuffles = {scale}\nretest_cues = 0\n[free_association]")
    sizes = {"forced_choice": 256 * scale, "free_association": 4 * 126 * scale}
    work = {}
    for paradigm, size in sizes.items():
        shards = first_attempts(study, paradigm)
        work[paradigm] = [request for requests, _ in shards for request in requests][:size], shards[0][1]
    words = frequent_words(256)
    contexts = in_sentences(find_sentences(corpus_files([CORPUS]), words), words)
    sentences = [context for found in contexts for context in found]

    backend, results = LocalBackend.load(spec), dict[str, Any]()
    tokenizer, ends = backend.model.tokenizer, list(end_tokens(spec, backend.model.tokenizer))
    for paradigm, (requests, decoding) in work.items():
        backend.generate(requests[:2], decoding)
        backend.n_generated = backend.n_forwarded = 0
        results[paradigm] = {
            "per_second": rate(len(requests), backend.generate, requests, decoding),
            "prompt_tokens": len(encode_prompts(tokenizer, [requests[0].prompt], chat=True)[0]),
            "steps_saved_by_sharing": 1 - backend.n_forwarded / backend.n_generated,
        }
    layers, device = range(backend.model.config.num_hidden_layers + 1), backend.model.device
    results["states"] = {"per_second": rate(len(sentences), list, word_states(backend.model, contexts, layers))}
    backend.model.paths.left[:] = [PLAIN]
    for paradigm, (requests, decoding) in work.items():
        some_requests = requests[:: max(1, len(requests) // max(batch_sizes))][: max(batch_sizes)]
        results[paradigm]["plain_path_per_second"] = rate(len(some_requests), backend.generate, some_requests, decoding)
    backend.close()

    module = transformers.AutoModelForCausalLM.from_pretrained(model_folder(spec, weights=True), dtype=spec.dtype).to(
        device
    )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    for paradigm, (requests, decoding) in work.items():
        plain_generate(module, tokenizer, ends, requests[:1], decoding)
        spread = {size: requests[:: max(1, len(requests) // size)][:size] for size in batch_sizes}
        rates = {
            size: rate(len(some), plain_generate, module, tokenizer, ends, some, decoding)
            for size, some in spread.items()
        }
        results[paradigm] |= {"baseline_per_second": max(rates.values()), "baseline_by_batch_size": rates}
    some = sentences[:: max(1, len(sentences) // 150)]
    results["states"]["baseline_per_second"] = rate(len(some), plain_states, module, tokenizer, some)
    del module
    torch.cuda.empty_cache()
    for result in results.values():
        result["speedup"] = result["per_second"] / result["baseline_per_second"]

    rivals = {"vllm": vllm} if importlib.util.find_spec("vllm") else {}
    if find_llama_server() and spec.dtype == "float32" and "SmolLM" in spec.id:
        rivals["llama_cpp"] = llama_cpp
    for name, start in rivals.items():
        with start(spec, folder) as rival:
            for paradigm, (requests, decoding) in work.items():
                some_requests = requests[: 126 * scale]
                rival.generate(requests[-SLOTS:], decoding)
                results[paradigm][f"{name}_per_second"] = rate(
                    len(some_requests), rival.generate, some_requests, decoding
                )
            rival.close()
    return results


def whole_command(spec: ModelSpec, folder: Path, scale: int) -> dict[str, Any]:
    """`semlake collect` from start to exit, against the loaded engine on the same requests."""
    settings = f"[forced_choice]\nshuffles = {6 * scale}\ngreedy_retries = 0\nsampled_retries = 0\n"
    settings += f"[free_association]\nruns = {24 * scale}"
    study = write_study(folder, spec, settings)
    shards = [*first_attempts(study, "forced_choice"), *first_attempts(study, "free_association")]
    n_trials, backend = sum(len(requests) for requests, _ in shards), LocalBackend.load(spec)
    engine = rate(n_trials, lambda: [backend.generate(*shard) for shard in shards])
    backend.close()
    arguments = [sys.executable, "-m", "semlake", "collect", study, "--lake", folder / "lake"]
    command = rate(n_trials, lambda: subprocess.run(arguments, check=True, capture_output=True))
    return {
        "collect": {
            "trials": n_trials,
            "per_second": command,
            "engine_per_second": engine,
            "share": command / engine,
        }
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scale", type=int, default=1, help="Multiplies the trials, for a GPU.")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 16, 32, 64], help="Tried for generate.")
    parser.add_argument("--command", action="store_true", help="Time the whole collect command instead.")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    spec = ModelSpec(options.model, dtype=options.dtype, device=options.device)
    with tempfile.TemporaryDirectory() as folder:
        if options.command:
            results = whole_command(spec, Path(folder), options.scale)
        else:
            results = compare(spec, Path(folder), options.scale, options.batch_sizes)
    if options.json:
        print(json.dumps(results))
        return
    for name, figures in results.items():
        print(
            name,
            *(f"{what}: {value:.4g}" for what, value in figures.items() if not isinstance(value, dict)),
            sep="\n  ",
        )


if __name__ == "__main__":
    main()
