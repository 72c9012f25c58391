"""Surprisal as the manual defines it, by plain transformers and a token at a time, and tokenizers of three kinds."""

import re
import unicodedata
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForMaskedLM, PreTrainedTokenizerFast

from support.models import SIZES

TEXTS = [
    "The dogs bark at night.",
    "The dogs barks at night.",
    '"Well," she said, (twice!) it\'s 1,234.50 -- or 12%?',
    "2024 was  a year\nof 366 days",
    "我喜欢猫。 他 喜欢 dogs，真的 naïve",
    "dog",
]


@cache
def tokenizer_of(kind):
    """The byte-level one adds no start token, as GPT-2's. The other two add their own."""
    special, corpus = ["<s>", "</s>", "<unk>", "<mask>"], [*TEXTS, "carpet cart art start barking"]
    options = {"special_tokens": special, "show_progress": False}
    if kind == "byte-level":
        inner = Tokenizer(models.BPE())
        inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        trainer = trainers.BpeTrainer(vocab_size=290, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options)
    elif kind == "SentencePiece":
        inner = Tokenizer(models.BPE(unk_token="<unk>"))
        inner.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Digits(True)])
        inner.decoder, trainer = decoders.Metaspace(), trainers.BpeTrainer(vocab_size=80, **options)
        inner.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    else:
        inner = Tokenizer(models.WordPiece(unk_token="<unk>"))
        inner.normalizer, inner.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        inner.decoder, trainer = decoders.WordPiece(), trainers.WordPieceTrainer(vocab_size=85, **options)
        inner.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    inner.train_from_iterator(corpus, trainer)
    names = dict(zip(("bos_token", "eos_token", "unk_token", "mask_token"), special, strict=True))
    return PreTrainedTokenizerFast(tokenizer_object=inner, **names)


def make_masked_module():
    torch.manual_seed(0)
    config = AutoConfig.for_model("bert", **SIZES, vocab_size=len(tokenizer_of("WordPiece")))
    return AutoModelForMaskedLM.from_config(config).eval()


def save_masked_model(folder):
    make_masked_module().save_pretrained(folder)
    tokenizer_of("WordPiece").save_pretrained(folder)
    return folder


@cache
def _classes(tokenizer):
    """Returns the tokens that begin with white space, with no letter or digit, and all but the first kind."""
    a = tokenizer.encode("a", add_special_tokens=False)
    written = tokenizer.batch_decode([[*a, token] for token in range(len(tokenizer))], skip_special_tokens=True)
    firsts, end = [text[1:2] for text in written], torch.arange(len(tokenizer)) == tokenizer.eos_token_id
    space = torch.tensor([each.isspace() for each in firsts]) | end
    in_words = [
        not c or c.isalnum() or c in "\ufffd\u200c\u200d\u00ad" or unicodedata.category(c)[0] == "M" for c in firsts
    ]
    return space, ~torch.tensor(in_words) | end, ~space


def _tokens(tokenizer, text):
    """Returns the text's own tokens, and for each the character that says where it belongs."""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    ink = [place for place, character in enumerate(text) if not character.isspace()]
    homes = [
        max((n for n in ink if a <= n < b), default=min((n for n in ink if n >= b), default=len(text)))
        for a, b in encoded["offset_mapping"]
    ]
    return encoded, homes


class Plain:
    def __init__(self, text, homes, of_tokens, of_boundaries):
        self.text, self.homes, self.of_tokens, self.of_boundaries = text, homes, of_tokens, of_boundaries
        self.total = -sum(each or 0 for each in of_tokens)

    def span(self, start, end):
        """Returns `surprisal` and `plain`."""
        own = [place for place, home in enumerate(self.homes) if start <= home < end]
        plain = -sum(self.of_tokens[place] or 0 for place in own)
        return (plain - self.of_boundaries[own[-1] + 1] + self.of_boundaries[own[0]], plain) if own else (0, 0)

    def words(self):
        return [self.span(*word.span()) for word in re.finditer(r"\S+", self.text)]


@torch.no_grad()
def causal(module, tokenizer, text, start, context=lambda ids, is_last: ids):
    """`start` are the tokens before the text. `context` picks what the model sees of all tokens before a place."""
    encoded, homes = _tokens(tokenizer, text)
    ids, (space, punctuation, other) = encoded["input_ids"], _classes(tokenizer)
    of_tokens, of_boundaries = [], []
    for place, token in enumerate([*ids, None]):
        if not (before := context([*start, *ids[:place]], token is None)):
            of_tokens.append(None), of_boundaries.append(0)
            continue
        scores = module(torch.tensor([before], device=module.device)).logits[0, -1].cpu().double().log_softmax(-1)
        kind = space if token is None or space[token] else other if not place else punctuation
        is_boundary = token is None or kind[token]
        of_boundaries.append(scores[: len(kind)][kind].logsumexp(0).item() if is_boundary else 0)
        of_tokens += [] if token is None else [scores[token].item()]
    return Plain(text, homes, of_tokens, of_boundaries)


@torch.no_grad()
def masked(module, tokenizer, text, seen=lambda place, n: slice(None)):
    """`seen` picks the text's tokens that the model gets for each place."""
    encoded, homes = _tokens(tokenizer, text)
    ids, words, (first, *_, last), of_tokens = encoded["input_ids"], encoded.word_ids(), tokenizer.encode("a"), []
    for place, token in enumerate(ids):
        hidden = [tokenizer.mask_token_id if n >= place and words[n] == words[place] else t for n, t in enumerate(ids)]
        part = seen(place, len(ids))
        logits = module(torch.tensor([[first, *hidden[part], last]])).logits[0, 1 + place - (part.start or 0)]
        of_tokens.append(logits.double().log_softmax(-1)[token].item())
    return Plain(text, homes, of_tokens, [0] * (len(ids) + 1))
