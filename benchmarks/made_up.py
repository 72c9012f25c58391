"""Makes up an association study at the paper's size, with a planted geometry and some messy answers."""

import string
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.paradigms.trials import CandidateLists, Series, Trial
from semlake.extract.stimuli import prompts
from semlake.lake.activations import write_activations
from semlake.lake.records import Description, Model
from semlake.lake.schemas.raw import ATTEMPTS
from semlake.lake.store import Store

STUDY = "made-up"
LATENT_SIZE, CUES_PER_SHARD, N_RESPONSES, FA_RUNS = 48, 50, 40_000, 126
PARADIGMS = {
    "forced_choice": {"items": "lists", "answer_kind": "choice"},
    "free_association": {"items": "words", "answer_kind": "words"},
}
PROMPTS = [
    ("forced_choice", "prompt", prompts.FORCED_CHOICE),
    ("forced_choice", "corrective", prompts.CORRECTIVE),
    ("free_association", "prompt", prompts.FREE_ASSOCIATION),
]
WORDNET_NOUNS = Path("/usr/share/wordnet/index.noun")
# (before, between, after) and its share. As in the paper, 85% of first answers are plain.
FORMS = {
    ("output: ", ", ", ""): 0.85,
    ("**", "**, **", "**"): 0.04,
    ("Here are the words:\n- ", "\n- ", ""): 0.04,
    ("output: ", " and ", "."): 0.03,
    ('Output: ["', '", "', '"]'): 0.02,
    ("I cannot choose between ", " or ", "."): 0.02,
}


class MadeUp:
    def __init__(self, store: Store, n_words: int) -> None:
        self.store, self.rng = store, np.random.default_rng(0)
        lines = WORDNET_NOUNS.read_text().splitlines() if WORDNET_NOUNS.exists() else []
        pool = {word for line in lines if (word := line.split(" ")[0]).isalpha() and 3 <= len(word) <= 10}
        while len(pool) < N_RESPONSES:
            pool.add("".join(self.rng.choice(list(string.ascii_lowercase), 7)))
        self.responses = pa.array(self.rng.permutation(sorted(pool))[:N_RESPONSES])
        self.words = self.responses[:n_words].to_pylist()
        self.latent = self.rng.standard_normal((N_RESPONSES, LATENT_SIZE), np.float32)
        vocabulary = [{"word": word, "frequency": 1e5 / rank} for rank, word in enumerate(self.words, start=1)]
        templates = [
            {"paradigm": paradigm, "condition": "default", "role": role, "template": template["chat"]}
            for paradigm, role, template in PROMPTS
        ]
        self.description = Description(
            STUDY, vocabulary=vocabulary, vocabulary_source={"words": "made up"}, prompts=templates
        )

    def add_model(self, model: str, n_cues: int | None = None) -> None:
        self.description.models[model] = Model(model)
        self.store.update_study(STUDY, lambda _: self.description)
        lists, cues = CandidateLists(tuple(self.words), 16, 0), self.words[:n_cues]
        for start in range(0, len(cues), CUES_PER_SHARD):
            block = cues[start : start + CUES_PER_SHARD]
            closeness = self.latent[start : start + len(block)] @ self.latent.T
            self._forced_choice(
                Series(STUDY, model, "forced_choice", "default"),
                start,
                lists.plan(block, range(1)),
                closeness,
            )
            runs = [Trial(cue, run) for cue in block for run in range(FA_RUNS)]
            self._free_association(Series(STUDY, model, "free_association", "default"), start, runs, closeness)

    def add_states(self, model: str, n_layers: int, width: int) -> None:
        weights = self.rng.standard_normal((n_layers + 1, LATENT_SIZE, width), np.float32)
        blocks = (
            (latent @ weights).swapaxes(0, 1)
            + 5
            + 8 * self.rng.standard_normal((len(latent), n_layers + 1, width), np.float32)
            for latent in np.split(self.latent[: len(self.words)], range(256, len(self.words), 256))
        )
        key = {"study": STUDY, "model": model, "strategy": "meaning"}
        write_activations(self.store, key, self.words, range(n_layers + 1), blocks, {})

    def add_vectors(self, name: str, n_missing: int) -> None:
        n = len(self.words) - n_missing
        vectors = (
            self.latent[:n] @ self.rng.standard_normal((LATENT_SIZE, 300)) + 9 * self.rng.standard_normal((n, 300)) + 2
        )
        table = pa.table({"word": self.words[:n], "vector": list(vectors)})
        self.store.write("vectors", {"study": STUDY, "reference": name, "shard": "all"}, table, {}, sought=self.words)

    def _forced_choice(self, series: Series, start: int, trials: list[Trial], closeness: np.ndarray) -> None:
        table = series.table(trials, 2)
        candidates = table["candidates"].combine_chunks()
        offered = pc.index_in(candidates.flatten(), self.responses).to_numpy()
        trial_of = pc.list_parent_indices(candidates).to_numpy()
        scores = closeness[trial_of // (len(trials) // len(closeness)), offered] + 4 * self.rng.gumbel(
            size=len(offered)
        )
        picks = offered[np.lexsort((-scores, trial_of))][candidates.offsets.to_numpy()[:-1, None] + np.arange(2)]
        attempts, rows = [], np.arange(len(trials))
        for attempt in range(1, 8):
            outputs, is_plain = self._answers(picks[rows])
            attempts.append(_attempts(table.take(rows), attempt, outputs))
            if not len(rows := rows[~is_plain]):
                break
            # A quarter of those asked again never comply, as in the paper.
            stubborn = rows[rows % 4 == 0]
            if attempt == 1:
                attempts += [
                    _attempts(table.take(stubborn), n, self._answers(picks[stubborn], messy=True)[0])
                    for n in range(2, 8)
                ]
                rows = rows[rows % 4 != 0]
        self._write(series, start, pa.concat_tables(attempts), len(trials))

    def _free_association(self, series: Series, start: int, trials: list[Trial], closeness: np.ndarray) -> None:
        nearest = np.argsort(-(closeness - 2 * np.log1p(np.arange(N_RESPONSES))), axis=1)[:, :300].repeat(
            FA_RUNS, axis=0
        )
        ranks = np.argsort(1.5 * np.log1p(np.arange(300)) - self.rng.gumbel(size=nearest.shape), axis=1)[:, :5]
        outputs, _ = self._answers(np.take_along_axis(nearest, ranks, axis=1))
        self._write(series, start, _attempts(series.table(trials, 5), 1, outputs), len(trials))

    def _answers(self, picks: np.ndarray, messy: bool = False) -> tuple[pa.Array, np.ndarray]:
        shares = np.array(list(FORMS.values())) * (np.arange(len(FORMS)) >= messy)
        forms = self.rng.choice(len(FORMS), len(picks), p=shares / shares.sum())
        before, between, after = (pa.array(parts).take(forms) for parts in zip(*FORMS, strict=True))
        listed = pc.binary_join_element_wise(*(self.responses.take(column) for column in picks.T), between)
        return pc.binary_join_element_wise(before, listed, after, ""), forms == 0

    def _write(self, series: Series, start: int, attempts: pa.Table, n_trials: int) -> None:
        key, paradigm = {**vars(series), "shard": f"{start:05}"}, PARADIGMS[series.paradigm]
        self.store.write("attempts", key, attempts, {}, trials=n_trials, block=start, paradigm=paradigm)


def _attempts(trials: pa.Table, attempt: int, outputs: pa.Array) -> pa.Table:
    stage = "initial" if attempt == 1 else "sampled"
    constants = {"attempt": attempt, "stage": stage, "parsed": None, "n_tokens": 7, "finish_reason": "stop"}
    constants |= {"participant": None, "details": None, "slot_values": None}
    for name, value in constants.items():
        trials = trials.append_column(name, pa.repeat(value, len(trials)))
    seeds = pa.array(np.random.default_rng(attempt).integers(1 << 62, size=len(trials)))
    return trials.append_column("output", outputs).append_column("seed", seeds).select(ATTEMPTS.names).cast(ATTEMPTS)
