"""A model in vLLM's offline engine."""

import importlib.util
import itertools
import multiprocessing
import os
import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from semlake.extract.backends.architecture import Architecture
from semlake.extract.backends.grammar import choice_grammar, obeys
from semlake.extract.backends.hub import end_tokens, model_folder
from semlake.extract.backends.presentation import encode_prompts
from semlake.extract.backends.protocol import (
    Answer,
    Change,
    Decoding,
    ModelSpec,
    Needs,
    Progress,
    Request,
    Scoring,
    ignore_progress,
)
from semlake.extract.backends.tokenizer import load_tokenizer, stop_tokens
from semlake.lake.errors import SemlakeError

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    # All workers are on this machine. Left to itself, vLLM finds its outward address and listens there.
    "VLLM_HOST_IP": "127.0.0.1",
    # In a process of its own, the engine gives back all of the GPU when it ends.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "1",
    # A fork of a process with threads can deadlock.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
EXIT_SECONDS = 60
MOST_MEMORY_SHARE = 0.92  # vLLM's default
# vLLM looks at the free memory only once its own CUDA context and NCCL's buffers have taken some.
STARTING_BYTES = 1.5e9
# vLLM 0.35 refuses more, but only once it has loaded the model.
MOST_STOP_STRINGS, MAX_TEMPERATURE = 4, 2


def check_needs(spec: ModelSpec, needs: Needs) -> None:
    """Raises for what can be known with no weights."""
    if needs.scores:
        raise _no_scores(spec)
    if spec.device not in ("auto", "cpu", "cuda", "cuda:0"):
        raise SemlakeError(
            f"vLLM cannot be put on the device {spec.device}. Leave `device` out, and choose the GPUs "
            "with CUDA_VISIBLE_DEVICES."
        )
    if len(needs.stop) > MOST_STOP_STRINGS:
        raise SemlakeError(
            f"vLLM takes {MOST_STOP_STRINGS} stop strings, and {spec.id} would need {list(needs.stop)}. Shorten `stop`."
        )
    if needs.temperature > MAX_TEMPERATURE:
        raise SemlakeError(
            f"vLLM takes a temperature of up to {MAX_TEMPERATURE}, and the study has {needs.temperature}."
        )
    if importlib.util.find_spec("vllm") is None:
        raise SemlakeError(
            f"The model {spec.id} is set to run on vLLM, which is not installed. In semlake's folder, "
            'run `pip install ".[vllm]"`.'
        )
    if needs.chat and not load_tokenizer(spec).chat_template:
        raise SemlakeError(f"The model {spec.id} has no chat template. Use plain-text prompts with it.")


class VllmBackend:
    """vLLM is handed token ids, so that it reads exactly what the transformers back end would."""

    how_it_ran: dict[str, str] = {}

    def __init__(self, spec: ModelSpec, needs: Needs) -> None:
        check_needs(spec, needs)
        self._spec = spec
        self._tokenizer = load_tokenizer(spec)
        self._end_tokens = sorted(end_tokens(spec, self._tokenizer))
        self._stop_tokens = cache(partial(stop_tokens, self._tokenizer))
        self._lock = threading.Lock()
        self._request_ids = map(str, itertools.count())
        others = _child_processes()
        self._engine = _start_engine(spec)
        self._processes = _child_processes() - others

    def generate(
        self, requests: Sequence[Request], decoding: Decoding, progress: Progress = ignore_progress
    ) -> list[Answer]:
        with self._lock:
            if self._engine is None:
                raise ValueError("The back end is closed.")
            from vllm.v1.engine.exceptions import EngineDeadError

            try:
                return self._run(requests, self._encode(requests, decoding), decoding, progress)
            except EngineDeadError as error:
                raise SemlakeError(
                    f"vLLM's engine died while it ran {self._spec.id}. Its log above has the cause. "
                    "If that is memory, lower `batch_size`."
                ) from error

    def score(
        self,
        prompts: Sequence[str],
        options: Sequence[Sequence[str]],
        how: Scoring,
        progress: Progress = ignore_progress,
        changes: Sequence[Change | None] = (),
    ) -> list[np.ndarray]:
        raise _no_scores(self._spec)

    def close(self) -> None:
        """Returns once the engine's processes have ended."""
        with self._lock:
            engine, self._engine = self._engine, None
            if engine is not None:
                # It only signals a slow worker, which holds its GPU until it is gone.
                engine.engine_core.shutdown()
                _wait_for_exit(self._processes)

    def _encode(self, requests: Sequence[Request], decoding: Decoding) -> list[list[int]]:
        texts = [request.prompt for request in requests]
        prompts = encode_prompts(self._tokenizer, texts, chat=decoding.chat, system_prompt=self._spec.system_prompt)
        # vLLM would cut such an answer short, and report it as the study's own token limit.
        longest = max(map(len, prompts), default=0)
        context = self._engine.model_config.max_model_len
        if longest + decoding.max_new_tokens > context:
            raise SemlakeError(
                f"A prompt of {longest} tokens and an answer of {decoding.max_new_tokens} do not fit the "
                f"{context} tokens that {self._spec.id} can hold. Shorten the prompt or `max_new_tokens`."
            )
        if not all(prompts):
            raise SemlakeError("A prompt is empty, so the model has nothing to continue.")
        return prompts

    def _run(
        self, requests: Sequence[Request], prompts: list[list[int]], decoding: Decoding, progress: Progress
    ) -> list[Answer]:
        """Steps the engine here, because `LLM.generate` can neither report progress nor be stopped."""
        pending: dict[str, int] = {}
        answers: dict[int, Answer] = {}
        try:
            for index, (request, ids) in enumerate(zip(requests, prompts, strict=True)):
                name = next(self._request_ids)
                self._engine.add_request(name, {"prompt_token_ids": ids}, self._sampling(request, decoding))
                pending[name] = index
            while pending:
                finished = [output for output in self._engine.step() if output.finished]
                for output in finished:
                    index = pending.pop(output.request_id)
                    answers[index] = self._read(output.outputs[0], requests[index])
                if finished:
                    progress(len(finished))
        finally:
            if pending:
                self._engine.abort_request(list(pending))
        return [answers[index] for index in range(len(requests))]

    def _sampling(self, request: Request, decoding: Decoding) -> Any:
        """What is not set here is off: `SamplingParams` takes no default from the model."""
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        choice = request.choice
        return SamplingParams(
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            seed=request.seed,
            max_tokens=decoding.max_new_tokens,
            stop=[] if choice else list(decoding.stop),
            stop_token_ids=sorted({*self._end_tokens, *self._stop_tokens(decoding.stop)}),
            structured_outputs=StructuredOutputsParams(grammar=choice_grammar(choice)) if choice else None,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )

    def _read(self, completion: Any, request: Request) -> Answer:
        if completion.finish_reason not in ("stop", "length"):
            raise SemlakeError(
                f"vLLM ended a generation of {self._spec.id} early ({completion.finish_reason}). "
                "Its log above has the cause."
            )
        answer = Answer(completion.text, len(completion.token_ids), completion.finish_reason)
        if request.choice and not obeys(answer, request.choice):
            raise SemlakeError(
                f"vLLM did not honour a constraint for {self._spec.id}, which said {answer.text!r}. "
                "Use the transformers back end."
            )
        return answer


def _start_engine(spec: ModelSpec) -> Any:
    if multiprocessing.current_process().daemon:
        raise SemlakeError(
            "vLLM starts processes, which a daemonic worker may not. "
            "Start Dask's workers with DASK_DISTRIBUTED__WORKER__DAEMON=False."
        )
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from vllm import LLM
    from vllm.platforms import current_platform

    if spec.device.partition(":")[0] not in ("auto", current_platform.device_type):
        raise SemlakeError(f"This build of vLLM does not run on {spec.device}. Leave `device` out.")
    share = memory_share(spec, _free_memory(spec, current_platform.device_type))
    folder = model_folder(spec, weights=True)
    try:
        return LLM(
            str(folder),
            dtype=spec.dtype,
            # Left to choose, vLLM reads Mistral's models from Mistral's own files, and may start Ray.
            tokenizer_mode="hf",
            config_format="hf",
            load_format="hf",
            distributed_executor_backend="mp" if spec.tensor_parallel > 1 else "uni",
            tensor_parallel_size=spec.tensor_parallel,
            gpu_memory_utilization=share,
            generation_config="vllm",
            enable_prefix_caching=True,
            max_model_len=-1,  # As long as fits in memory.
            max_num_seqs=spec.batch_size,
            enforce_eager=current_platform.is_cpu(),  # There, compiling needs a C++ toolchain.
            # On a CPU, the engine dies when it splits the prompt of a request that has a seed.
            enable_chunked_prefill=False if current_platform.is_cpu() else None,
            use_tqdm_on_load=False,
        ).llm_engine
    except (RuntimeError, ValueError) as error:
        # Its advice names its own arguments, which a study file cannot set.
        sentences = re.split(r"(?<=\.) ", " ".join(str(error).split()))
        said = " ".join(each for each in sentences if not re.search(r"(?i)(in|de)creas.*memory.utilization", each))
        raise SemlakeError(
            f"vLLM could not start {spec.id}: {said[:400]} semlake gave it {share:.0%} of the device's memory. If "
            "that was too little, end other programs there, lower `batch_size`, or raise `tensor_parallel`. "
            'Otherwise check `dtype`, and that a script starts semlake under `if __name__ == "__main__":`.'
        ) from error


def memory_share(spec: ModelSpec, devices: Sequence[tuple[int, int]]) -> float:
    """Returns the share that vLLM may take of devices with these free and total bytes.

    vLLM takes the same share of each one's whole memory, and refuses to start unless that much is free.
    """
    share = min(MOST_MEMORY_SHARE, *((free - STARTING_BYTES) / total for free, total in devices))
    weights, room = Architecture.of(spec).weight_bytes(spec.dtype), share * sum(total for _, total in devices)
    if weights >= room:
        raise SemlakeError(
            f"The weights of {spec.id} take {weights / 1e9:.1f} GB in {spec.dtype}, and only {max(room, 0) / 1e9:.1f} "
            "GB are free for vLLM. End other programs on the GPU, choose another with CUDA_VISIBLE_DEVICES, or "
            "spread the model over several with `tensor_parallel`."
        )
    return share


def _free_memory(spec: ModelSpec, device_type: str) -> list[tuple[int, int]]:
    import psutil
    import torch

    if device_type != "cuda":
        memory = psutil.virtual_memory()
        return [(memory.available, memory.total)]
    if spec.tensor_parallel > (n_gpus := torch.cuda.device_count()):
        raise SemlakeError(
            f"The `tensor_parallel` of {spec.id} is {spec.tensor_parallel}, and torch sees {n_gpus} GPUs."
        )
    return [torch.cuda.mem_get_info(gpu) for gpu in range(spec.tensor_parallel)]


def _child_processes() -> set[Any]:
    """Returns those that `multiprocessing` started, with their own. vLLM depends on psutil."""
    import psutil

    children = {psutil.Process(child.pid) for child in multiprocessing.active_children()}
    return children.union(*(child.children(recursive=True) for child in children))


def _wait_for_exit(processes: set[Any]) -> None:
    """`psutil.wait_procs` would wait on zombies too, and many containers never reap an orphan."""
    import psutil

    deadline = time.monotonic() + EXIT_SECONDS
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    raise SemlakeError(f"vLLM's process {process.pid} still holds the device. End it.")
                time.sleep(0.05)


def _no_scores(spec: ModelSpec) -> SemlakeError:
    return SemlakeError(
        "semlake's vLLM back end cannot do scored choice: it reads no probabilities or states, though vLLM gives them. "
        f"Run {spec.id} with the transformers back end, "
        "or leave it out of that paradigm with `models`."
    )
