"""The reference for interventions: plain transformers with a forward hook, on one prompt at a time."""

from contextlib import contextmanager

import numpy as np
import torch

from semlake.extract.backends.protocol import Change
from support.models import EOS, make_tokenizer


class Hooked:
    def __init__(self, module, ends_word):
        self.module, self.tokenizer, self.ends_word = module, make_tokenizer(), torch.from_numpy(ends_word)
        text_side = next((each for name, each in module.named_modules() if name.endswith("language_model")), module)
        self.blocks = next(each for each in text_side.modules() if isinstance(each, torch.nn.ModuleList))

    @contextmanager
    def adding(self, change, places):
        def hook(_, arguments):
            states = arguments[0].clone()
            states[:, places] += torch.from_numpy(change.vector)
            return (states, *arguments[1:])

        with (
            self.blocks[change.layer] if change.layer < len(self.blocks) else self.module.get_output_embeddings()
        ).register_forward_pre_hook(hook):
            yield

    @torch.no_grad()
    def log_probabilities(self, prompt, more, change):
        ids, change = self.tokenizer(prompt)["input_ids"], change or Change(0, np.zeros(32, np.float32))
        places = slice(len(ids) - 1, None)
        for start, end in change.spans:
            places = slice(*(len(self.tokenizer(text)["input_ids"]) for text in (prompt[: start - 1], prompt[:end])))
        with self.adding(change, places):
            return self.module(input_ids=torch.tensor([ids + more])).logits[0, len(ids) - 1 :].log_softmax(-1)

    def score(self, prompt, word, change):
        ids = self.tokenizer(" " + word, add_special_tokens=False)["input_ids"]
        found = self.log_probabilities(prompt, ids, change)
        return float(found[range(len(ids)), ids].sum() + found[-1, self.ends_word].logsumexp(0))

    def generate(self, prompt, change, n_tokens):
        ids = []
        while len(ids) < n_tokens and (token := int(self.log_probabilities(prompt, ids, change)[-1].argmax())) != EOS:
            ids.append(token)
        return ids
