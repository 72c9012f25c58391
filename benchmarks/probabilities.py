"""Times the reading of probabilities beside a plain loop, on the prompts of the `norms` preset.

    python benchmarks/probabilities.py

The plain loop gives the model one batch a trial: the prompt followed by each of its options, and a rating also by a
full stop and a comma, to rule out decimals.
"""

import random
import time
from typing import Any

import numpy as np
import torch
import transformers

from semlake.extract.backends.local.backend import LocalBackend
from semlake.extract.backends.protocol import ModelSpec, Scoring
from semlake.flows.study.settings.file import load_study_file

MODEL, N_TRIALS, N_PLAIN = "HuggingFaceTB/SmolLM2-135M-Instruct", 120, 10


@torch.inference_mode()
def plain_scores(
    module: Any, tokenizer: Any, prompt: str, options: list[str], endings: dict[str, np.ndarray]
) -> np.ndarray:
    """`endings` has the tokens that may follow an option, after each of some marks."""
    texts = [f"{prompt} {option}{mark}" for option in options for mark in endings]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    logits = module(**batch).logits[:, (start := len(tokenizer(prompt).input_ids)) - 1 :].log_softmax(-1)
    rows = zip(logits, batch.input_ids, batch.attention_mask.sum(1), [*endings.values()] * len(options), strict=True)
    scores = [
        float(row.gather(1, ids[start:length, None]).sum() + row[length - start, ends].logsumexp(0))
        for row, ids, length, ends in rows
    ]
    return np.logaddexp.reduce(np.reshape(scores, (len(options), -1)), axis=1)


def main() -> None:
    transformers.logging.disable_progress_bar()
    study, rng = load_study_file("norms"), random.Random(0)
    assert study.vocabulary
    words = [word for words in study.vocabulary.categories.values() for word in words]
    rating, odd = (study.own_paradigms[name].prompt for name in ("concreteness", "odd"))
    triplets = [rng.sample(words, 3) for _ in range(N_TRIALS)]
    tasks = {
        "ratings": ([rating.format(cue=word) for word in words], [list("1234567")] * len(words)),
        "triplets": ([odd.format(a=a, b=b, c=c) for a, b, c in triplets], triplets),
    }
    backend = LocalBackend.load(ModelSpec(MODEL, dtype="float32", device="cpu"))
    module = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="right")
    for name, (prompts, options) in tasks.items():
        how = Scoring(False, numbers=name == "ratings")
        word, number, no_digit = backend.vocabulary.endings
        endings = {"": number, ".": no_digit, ",": no_digit} if how.numbers else {"": word}
        backend.score(prompts[:2], options[:2], how)
        plain_scores(module, tokenizer, prompts[0], options[0], endings)
        start = time.perf_counter()
        ours = backend.score(prompts, options, how)
        middle = time.perf_counter()
        theirs = [plain_scores(module, tokenizer, prompts[n], options[n], endings) for n in range(N_PLAIN)]
        fast, slow = len(prompts) / (middle - start), N_PLAIN / (time.perf_counter() - middle)
        difference = np.abs(np.subtract(ours[:N_PLAIN], theirs)).max()
        print(f"{name}: {fast:.1f} against {slow:.2f} a second, {fast / slow:.1f} times, within {difference:.1g}")


if __name__ == "__main__":
    main()
