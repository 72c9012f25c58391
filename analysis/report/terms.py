"""The abbreviations that a report may use. Each is spelled out where the page first has it."""

import re
from collections.abc import Iterable

TERMS = {
    "RSA": "is representational similarity analysis. It correlates how alike pairs of words are in two sources, "
    "such as a model's answers and its hidden states: r = 0 is no match, and 1 a perfect one.",
    "NN@k": "is the share of a word's k nearest neighbours that two sources have in common.",
    "PPMI": "is positive pointwise mutual information: how much more often a cue gets a response than other cues do.",
    "SVD": "is singular value decomposition, which reduces a table of counts to fewer dimensions.",
    "R²": "is the share of the variance that a regression explains. ΔR² is what one more predictor adds to it.",
    "F1": "scores a classifier from 0 to 1, giving each class the same weight.",
    "GDV": "is the generalised discrimination value. At 0 the classes overlap, and the lower it is, the better they "
    "are separated.",
    "MDS": "is multidimensional scaling, which draws a map that keeps distances as well as it can.",
    "CKA": "is centred kernel alignment: 1 if two layers arrange the items in the same way, and about 0 if they share "
    "nothing.",
    "KL": "is the Kullback-Leibler divergence, which says how far the probabilities of the next token have moved.",
    "SD": "is the standard deviation.",
    "surprisal": "is how unexpected a word or a text is to a model: the negative logarithm of its probability.",
    "patching": "gives some words of a text, at one layer, the states that they have in a text that differs in one "
    "factor. It recovers 100% if the model then treats the first text like the second.",
    "nats": "are units of natural log-probability. Probabilities that differ by 0.1 nats differ by about 10%.",
    "scored choice": "gives a model a word, and reads from its probabilities how likely each of several other words "
    "is as the answer. The model writes nothing.",
    "forced choice": "shows a word and a list, and asks which words in the list are most related to it.",
    "free association": "shows a word, and asks for the words that it brings to mind.",
    "all controls": "are the simple explanations that the study could measure, such as that two words share a "
    "category or are spelled alike.",
    "“meaning”": "is the context that shows a word in the question “What is the meaning of the word …?”",
    "task_fa": "is the context that shows a word in the prompt for free association.",
    "task_fc": "is the context that shows a word in the prompt for forced choice.",
    "consensus": "is the mean similarity of two words in the layers of the study's other models.",
    "embeddings": "are the weights with which a model reads a word in (input) and scores it as an answer (output).",
    "BERT": "is an encoder model whose word vectors serve as a reference.",
}


class Glossary:
    def __init__(self) -> None:
        self._unmet = dict(TERMS)

    def first_met(self, texts: Iterable[str]) -> dict[str, str]:
        """Returns the terms in these texts that no earlier call has seen, with the rest of a sentence for each."""
        text = " ".join(texts)
        met = [term for term in self._unmet if re.search(rf"(?<![A-Za-z]){term}(?!\w)", text)]
        return {term: self._unmet.pop(term) for term in met}
