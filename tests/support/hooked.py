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

        with self.entered_at(change.layer).register_forward_pre_hook(hook):
            yield

    def entered_at(self, layer):
        return self.blocks[layer] if layer < len(self.blocks) else self.module.get_output_embeddings()

    @torch.no_grad()
    def patched(self, patch, layer, words, space=" "):
        """Returns the words' log-probabilities. With no layer, nothing is patched."""
        seen, found, module = [], [], self.entered_at(layer or 0)
        with module.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0].clone())):
            self.module(input_ids=torch.tensor([patch.donor or patch.prompt]))

        def hook(_, arguments):
            states = arguments[0].clone()
            for own, donors in () if layer is None else patch.places:
                states[0, own] = seen[0][0, donors]
            return (states, *arguments[1:])

        for word in words:
            ids = self.tokenizer(space + word, add_special_tokens=False)["input_ids"]
            with module.register_forward_pre_hook(hook):
                logits = self.module(input_ids=torch.tensor([[*patch.prompt, *ids]])).logits[0]
            after = logits[len(patch.prompt) - 1 :].log_softmax(-1)
            found.append(float(after[range(len(ids)), ids].sum() + after[-1, self.ends_word].logsumexp(0)))
        return found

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
