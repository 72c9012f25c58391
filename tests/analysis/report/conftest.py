"""Made-up result tables in an in-memory DuckDB, built from the lake's schemas."""

from itertools import combinations, product

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from semlake.analysis.report.render import render_report
from semlake.analysis.steps import result_schemas
from semlake.lake.schemas.design import DESIGN

WHO = "study varchar, model varchar, paradigm varchar, condition varchar"
DBT_TABLES = {
    "compliance": f"{WHO}, trials bigint, attempts bigint, initial_compliance double, "
    "final_compliance double, repaired_compliance double, forced_share double",
    "association_quality": f"{WHO}, trials bigint, cue_repeat_share double, distinct_words bigint, "
    "mean_distinct_words_per_cue double, reading varchar, is_counted boolean",
    "usable_associations": f"{WHO}, reading varchar, is_counted boolean, trials bigint, asked bigint, "
    "usable bigint, usable_share double, mean_per_cue double",
    "repairs": f"{WHO}, reading varchar, outcome varchar, rule varchar, n bigint, example varchar",
    "position_bias": f"{WHO}, candidate_position bigint, offered bigint, picked bigint, pick_rate double, "
    "expected_rate double",
    "counts": f"{WHO}, cue varchar, response varchar, n bigint",
    "judgments": f"{WHO}, cue varchar, other varchar, item varchar, rating double, valid_mass double, n bigint",
    "item_choices": f"{WHO}, item varchar, option varchar, probability double, log_probability double, "
    "valid_mass double, strict_probability double, n bigint",
    "design_balance": "study varchar, label varchar, value varchar, n_items bigint, share double",
    "text_audit": "study varchar, model varchar, strategy varchar, n_items bigint, n_empty bigint, "
    "n_duplicate bigint, n_cut bigint, n_short bigint",
}
FC, FA, SC = "forced_choice", "free_association", "scored_choice"
LEVELS = {FC: 0.45, FA: 0.2, SC: 0.55, "consensus": 0.75, "fasttext": 0.25, "bert": 0.1, "norms": 0.3}
HOSTILE = [
    "<script>alert(1)</script>",
    "=1+1",
    "{cue}",
    "{{ x }}",
    "'); drop",
    "$x$",
    "_name",
    "$study 猫\x07",
]


class Tables:
    """Every table, empty until rows are added."""

    hostile = HOSTILE

    def __init__(self, study="made-up"):
        self.study, self.db, self.pending = study, duckdb.connect(config={"threads": 1}), {}
        self.rng = np.random.default_rng(0)
        for name, schema in (result_schemas() | DESIGN).items():
            self.db.from_arrow(schema.empty_table()).create(name)
        for name, columns in DBT_TABLES.items():
            self.db.execute(f"create table {name} ({columns})")

    def add(self, table, *shared, **values):
        """Columns that the table lacks are dropped from `shared`, so that one dict serves many tables."""
        row = {"study": self.study, "is_complete": True}
        for part in shared:
            row |= part
        self.pending.setdefault(table, []).append(row | values)

    def sql(self, query):
        for table, rows in self.pending.items():
            schema = self.db.table(table).limit(0).to_arrow_table().schema
            self.db.from_arrow(pa.Table.from_pylist(rows, schema)).insert_into(table)
        self.pending = {}
        return self.db.sql(query)

    def fit(self, centre, column="r"):
        value = centre + self.rng.normal(0, 0.008)
        return {column: value, f"{column}_low": value - 0.04, f"{column}_high": value + 0.04, "n_words": 64}

    def associations(self, models, strategies=("meaning",), conditions=("default",), cues=("dog", "salt")):
        """`models` maps each name to its number of blocks."""
        behaviours = list(product((FC, FA, SC), conditions))
        references = behaviours + [(name, None) for name in LEVELS if name not in (FC, FA, SC)]
        for position in range(64):
            self.add("vocabulary", word=f"w{position}", position=position)
        for i, (model, n_layers) in enumerate(models.items()):
            sizes = {"n_layers": n_layers, "hidden_size": 4096, "n_parameters": 7_240_000_000}
            self.add("models", sizes, model=model, id=f"org/{model}", family=f"f{i // 4}", step=1000 * (i % 4))
            self._answers(model, behaviours, cues)
            for j, strategy in enumerate(strategies):
                at = {"model": model, "strategy": strategy}
                scale = 1 - 0.04 * i - 0.08 * j
                self._layers(at, n_layers, references, conditions, scale)
                for cue, rank in product(cues, range(1, 6)):
                    self.add("neighbors", at, layer=2, cue=cue, rank=rank, neighbor=cues[rank % len(cues)])
                for (paradigm, condition), other in product(behaviours, models):
                    who = {"paradigm": paradigm, "condition": condition, "behavior_model": other}
                    self.add("specificity", at, who, self.fit(LEVELS[paradigm] * scale + 0.05 * (other == model)))
                for (paradigm, condition), runs in product(behaviours, (0.25, 0.5, 1, 2, 4)):
                    budget = {"measure": "coverage" if runs < 1 else "runs", "runs": runs, "layer": 2}
                    r = LEVELS[paradigm] * scale * runs / (runs + 0.5)
                    self.add("reliability", at, budget, paradigm=paradigm, condition=condition, r=r)
        for (paradigm, condition), strategy in product(behaviours, strategies):
            who = {
                "paradigm": paradigm,
                "condition": condition,
                "strategy": strategy,
                "n_models": len(models),
            }
            self.add(
                "specificity_advantage",
                who,
                self.fit(0.04, "advantage"),
                delta_r2_own=0.02,
                delta_r2_other=0.01,
            )
        for model, (paradigm, condition) in product([*models, "served"], behaviours):
            who = {"model": model, "paradigm": paradigm, "condition": condition}
            self.add("behavior_rsa", who, self.fit(LEVELS[paradigm]), reference="norms")
            self.add("behavior_rsa", who, self.fit(LEVELS[paradigm]), reference="consensus", strategy=strategies[0])
            self.add("rating_correlations", who, self.fit(LEVELS[paradigm], "rho"), ratings="simlex", n_pairs=40)
        for cue in cues:
            self.add("left_out", source="fasttext", word=cue, reason="it has no vector")
        return self

    def _layers(self, at, n_layers, references, conditions, scale):
        for reference, condition in references:
            self.add(
                "rsa_means",
                at,
                self.fit(LEVELS[reference] * scale * 0.85),
                reference=reference,
                condition=condition,
            )
        for (reference, condition), control, layer in product(references[:3], ("category", "all"), (None, 1, 2)):
            cell = at | {"layer": layer, "reference": reference, "condition": condition, "control": control}
            self.add("rsa_controls", cell, self.fit(0.5, "control_r"), self.fit(LEVELS[reference] / 2, "partial_r"))
        for layer, other in product((1, 2), repeat=2):
            alike = {"cka": 1 - abs(layer - other) / 2, "mutual_knn": 0.5, "n_items": 64, "is_sampled": True}
            self.add("layer_alignment", at, alike, layer=layer, other_model=at["model"], other_layer=other)
        for layer in (1, 2):
            is_dominated = layer == 2 and n_layers > 3
            found = {"top_share": 0.5, "standardized_r": 0.9 - 0.5 * is_dominated, "is_dominated": is_dominated}
            self.add("layer_spread", at, found, layer=layer)
        for layer in (1, 2):
            who = {"subject": at["model"], "paradigm": FC, "condition": "default", "layer": layer, "p_value": 0.01}
            self.add("choice_fits", at, who, self.fit(0.07 * layer, "gain"))
        for condition in conditions:
            self.add("rsa_differences", at, self.fit(0.2 * scale, "difference"), condition=condition)
            for added, gain in (([FC], 0.2), ([FA], -0.003), ([FC, FA], 0.2)):
                fit = {"features": "full" if added[1:] else f"baseline+{added[0]}", "paradigms": added}
                fit |= {"condition": condition, "baseline_r2": 0.5, "n_test_words": 13}
                self.add("regression_gains", at, fit, self.fit(gain, "delta_r2"))
        for layer in range(1, n_layers + 1):
            shape = scale * (0.55 + 0.45 * np.sin(np.pi * layer / n_layers * 0.85))
            self.add("rating_correlations", at, layer=layer, ratings="simlex", rho=0.5 * shape, n_pairs=40)
            for reference, condition in references:
                cell = at | {"layer": layer, "reference": reference, "condition": condition, "n_words": 64}
                r = LEVELS[reference] * shape * (0.8 if condition in conditions[1:] else 1)
                self.add("rsa", cell, self.fit(r))
                for k in (5, 10, 20, 50):
                    self.add("neighbor_overlap", cell, k=k, overlap=k / 63 + 0.7 * r * (1 - k / 63))
                for i, stratum in enumerate(("low", "middle", "high")):
                    self.add("rsa_strata", cell, self.fit(r + 0.03 * i), stratified_by="frequency", stratum=stratum)
                supersense = cell | {"stratified_by": "supersense"}
                self.add("rsa_strata", supersense, self.fit(r), stratum="noun.animal")
                self.add("rsa_strata", supersense, stratum="noun.motive", reason="too few words")
                for weighting, size in product(("ppmi", "counts"), (100, 300, None) if condition else ()):
                    loss = 0.1 * (weighting == "counts") + 3 / (size or 1e3)
                    self.add("rsa_variants", cell, weighting=weighting, dimensions=size, r=r - loss)
            gains = {"baseline": 0, f"baseline+{FC}": 0.02, f"baseline+{FA}": -0.003, "full": 0.025}
            for condition, seed, centered, features in product(conditions, (0, 1), (True, False), gains):
                added = {"baseline": [], "full": [FC, FA]}.get(features, [features.removeprefix("baseline+")])
                fit = {"condition": condition, "seed": seed, "centered": centered, "features": features}
                fit["n_test_words"] = 13
                r2 = (0.6 if centered else 0.4) * shape + gains[features]
                predictors = ["bert", "consensus", *added]
                self.add("regression", at, fit, layer=layer, predictors=predictors, r2=r2, delta_r2=gains[features])

    def _answers(self, model, behaviours, cues):
        for paradigm, condition in behaviours:
            who = {"model": model, "paradigm": paradigm, "condition": condition, "trials": 1000}
            counted = {"reading": "strict", "is_counted": True}
            self.add(
                "usable_associations",
                who,
                counted,
                asked=2000,
                usable=1900,
                usable_share=0.95,
                mean_per_cue=29.7,
            )
            self.add("reliability", who, measure="split_half", runs=3, r=0.68, reliability=0.81, noise_ceiling=0.9)
            for cue, rank in product(cues, range(1, 6)):
                self.add("neighbors", who, cue=cue, rank=rank, neighbor=cues[rank % len(cues)])
            if paradigm != SC:
                self.add(
                    "compliance",
                    who,
                    attempts=1200,
                    initial_compliance=0.8,
                    final_compliance=0.95,
                    repaired_compliance=0.97,
                    forced_share=0.0,
                )
                self.add("repairs", who, counted, outcome="rejected", rule="not_a_candidate", n=12, example=cues[0])
            if paradigm == FA:
                self.add(
                    "association_quality",
                    who,
                    counted,
                    cue_repeat_share=0.04,
                    distinct_words=812,
                    mean_distinct_words_per_cue=17.2,
                )
            for position in range(1, 10) if paradigm == FC else ():
                rate = 0.2 + 0.1 / position + self.rng.normal(0, 0.01)
                self.add(
                    "position_bias",
                    who,
                    candidate_position=position,
                    offered=1000,
                    picked=int(1000 * rate),
                    pick_rate=rate,
                    expected_rate=2 / 9,
                )

    def operators(
        self,
        model="small",
        n_layers=30,
        label="operator",
        classes=("critique", "reframe", "summarize"),
        peak=0.7,
    ):
        self.add("models", model=model, family=model, n_layers=n_layers)
        self.add(
            "text_audit",
            model=model,
            strategy="generated",
            n_items=96,
            n_empty=0,
            n_duplicate=2,
            n_cut=0,
            n_short=5,
        )
        at = {
            "model": model,
            "strategy": "generated",
            "label": label,
            "features": "deltas",
            "chance": 1 / 3,
            "n_items": 96,
        }
        for probe, split in product(("centroid", "logistic"), ("stratified", "loco", "lopo", "both")):
            self.add("probes", at, features="tokens", probe=probe, split=split, is_masked=False, f1=0.5)
            for is_masked in (False, True):
                setting = at | {"probe": probe, "split": split, "is_masked": is_masked}
                for layer in range(n_layers + 1):
                    f1 = 0.35 + (peak - 0.35) * np.sin(np.pi * layer / n_layers) * (0.7 if is_masked else 1)
                    test = (
                        {"p_value": 0.004 if f1 > 0.48 else 0.4, "null_f1": 0.48} if split in ("lopo", "both") else {}
                    )
                    judged = {"is_above_chance": f1 > 0.48, "is_best": f1 > peak - 0.02, "f1_high": f1 + 0.05}
                    self.add("probes", setting, test, judged, layer=layer, f1=f1)
                for actual, predicted in product(classes, classes):
                    n = 22 if actual == predicted else 5
                    self.add("confusion", setting, layer=n_layers // 2, actual=actual, predicted=predicted, n=n)
        for is_masked, layer, (i, value) in product((False, True), range(n_layers + 1), enumerate(classes)):
            stability = 0.5 + 0.05 * i + 0.2 * np.sin(3 * layer / n_layers)
            found = {"class": value, "centered_stability": stability, "null_low": -0.1, "null_high": 0.1}
            self.add("stability", at, found, is_masked=is_masked, layer=layer)
        for layer in range(n_layers + 1):
            found = {"split": "lopo", "is_masked": False, "tokens_f1": 0.5, "adds": peak > 0.6 and layer == 1}
            found["p_value"] = 0.001 if found["adds"] else 0.5
            self.add("probe_gains", at, found, self.fit(peak - 0.5, "gain"), layer=layer)
        for subset, (table, value) in product(classes, {"probes": "f1", "probe_gains": "gain", "gdv": "gdv"}.items()):
            found = {"is_masked": False, "probe": "centroid", "split": "lopo", "p_value": 0.01, "adds": True}
            self.add(table, at, found, self.fit(0.99, value), subset=subset, layer=1)
        for value in classes:
            self.add("design_balance", label=label, value=value, n_items=32, share=1 / 3)
        return self

    def questions(self, model, name):
        who = {"model": model, "paradigm": name, "condition": "default"}
        self.add("judgments", who, cue=name, rating=3.5, valid_mass=0.2)
        self.add("item_choices", who, item=name, option=name, probability=0.7, valid_mass=0.2)
        beside = {"baseline_accuracy": 0.55, "baseline_p_value": 0.01, "n_equal": 1, "n_left_out": 2}
        self.add("minimal_pairs", self.fit(0.8, "accuracy"), beside, model=model, measure="total", n_pairs=40)
        part = {"model": model, "subset": name, "label": name, "strategy": "meaning", "layer": 1, "p_value": 0.01}
        self.add("minimal_pairs", part, self.fit(0.2, "accuracy"), beside, measure="total", n_pairs=20)
        for subset, share in ((None, 0.5), (name, 0.1), (f"{name} too", 0.9)):
            judged = {"chance": 0.25, "p_value": 0.01, "n": 20, "n_left_out": 1}
            self.add("predictions", self.fit(share, "accuracy"), judged, model=model, subset=subset)
        self.add("prediction_verdicts", model=model, subset=name, within="1", is_met=True, margin=1.5)
        self.add("property_probes", part, is_masked=False, r2=0.9, baseline_r2=0.1, n_items=20)
        for each, is_imported in ((model, False), ("people", True)):
            self.add("paradigms", who, model=each, is_imported=is_imported)
            self.add("reliability", who, model=each, measure="split_half", runs=3, reliability=0.9, noise_ceiling=0.95)
        self.add("paraphrase_agreement", who, self.fit(0.7), conditions=["default", name], n_items=64)
        other = {"other_model": "people", "other_condition": "default"}
        alike = {"raw_agreement": 0.4, "among_people": 0.7, "n_triplets": 40, "n_repeated": 30}
        self.add("triplet_comparisons", who, other, self.fit(0.5, "agreement"), alike, other_paradigm="triplets")
        self.add(
            "behavior_comparisons", who, other, self.fit(0.4), ceiling=0.9, divergence=0.3, p_value=0.005, n_cues=64
        )
        for layer in (1, 2, 3):
            at = who | {"strategy": "meaning", "layer": layer, "n_distinct": 40, "n_items": 64}
            self.add("triplet_agreement", at, self.fit(0.3 + layer / 10, "accuracy"), subject="people", chance=1 / 3)
            self.add("property_probes", at, label=name, is_masked=False, r2=layer / 10, baseline_r2=0.1, p_value=0.01)
        return self

    def twin(self, model, name):
        at = {
            "model": model,
            "twin": name,
            "strategy": "meaning",
            "measure": "rsa",
            "n_items": 64,
            "reference": SC,
            "condition": "default",
        }
        for layer in (None, 1, 2):
            self.add("twin_differences", at, self.fit(0.4, "difference"), layer=layer, trained=0.5, untrained=0.1)
        return self

    def matrices(self, model, name, rhos=(0.1, 0.3), n_participants=None, ceiling=0.5):
        at = {"model": model, "strategy": "meaning", "reference": name, "n_participants": n_participants}
        for method, (layer, rho) in product(("pearson", "spearman"), enumerate(rhos, 1)):
            found = self.fit(rho + 0.2 * bool(n_participants))
            if n_participants:
                found |= self.fit(rho, "participant_r") | self.fit(ceiling - rho, "shortfall")
                found |= {"lower_ceiling": ceiling, "upper_ceiling": ceiling + 0.1}
            found |= {"is_clear": rho > 0.2, "p_value": 0.01 if rho > 0.2 else 0.3}
            self.add("matrix_rsa", at, found, method=method, layer=layer)
        return self

    def interventions(self, model, name):
        at = {"model": model, "intervention": name, "strategy": "meaning", "toward": name}
        for layer, gained in enumerate((1, 0.8, 0.05)):
            for position, arm in product(("cue", "last"), ("donor", "random", "subspace")):
                share = (gained if position == "cue" else 1 - gained) * (arm == "donor")
                found = self.fit(share, "gained") | self.fit(1 - share, "kept") | {"n_cues": 24}
                self.add("swap_effects", at, found, position=position, arm=arm, layer=layer)
            self.add("changed_answers", at, layer=layer, cue=name, before="cat, bone", after=name)
            for strength in (-1, 2):
                found = {
                    "null_low": -1,
                    "null_high": 1,
                    "p_value": 0.01 if gained > 0.5 else 0.5,
                    "kl": 0.4,
                    "n_cues": 8,
                }
                self.add(
                    "steering_effects", at, found, self.fit(gained * strength, "effect"), layer=layer, strength=strength
                )
        for direction, arm, (order, region), layer in product(
            (name, "plain"), ("donor", "other"), enumerate((name, "last")), range(3)
        ):
            share = (layer / 2 if order else 1 - layer / 2) * (arm == "donor")
            at = {"model": model, "intervention": "trace", "measure": f"qa.{name}", "factor": name, "layer": layer}
            at |= {"direction": direction, "arm": arm, "region": region, "region_order": order}
            counts = {"n_groups": 12, "n_pairs": 16, "n_last_only": 3 * (not order), "n_left_out": 0}
            verdict = share > 0 if arm == "donor" else None
            self.add("patch_effects", at, counts, self.fit(share, "recovered"), difference=2, beats_other=verdict)
        for condition, response in (("default", "cat"), ("steered", name)):
            who = {"model": model, "paradigm": FA, "condition": condition}
            self.add("counts", who, cue="dog", response=response, n=3)
        self.add("paradigms", who, intervention=name, intervention_layer=1, intervention_strength=2)
        return self

    def dates(self, family, cue, has_drifted=True):
        for day in (1, 2):
            self.add("models", model=f"{family}-2027-03-0{day}", family=family, date=f"2027-03-0{day}")
            self.add("reliability", model=f"{family}-2027-03-0{day}", paradigm=FA, condition="default")
        at = {
            "model": f"{family}-2027-03-02",
            "date": "2027-03-02",
            "other_model": f"{family}-2027-03-01",
            "paradigm": FA,
            "condition": "default",
        }
        found = {"p_value": 0.001 if has_drifted else 0.4, "has_drifted": has_drifted, "ceiling": 0.9, "n_cues": 64}
        self.add("drift", at, found, self.fit(0.5), is_first=True, is_latest=True)
        self.add("drift_cues", at, cue=cue, divergence=0.8, before="cat", after=cue)
        return self

    def effects(self, model, factors, levels, *, name="negation", subset=None, **found):
        """The cells of some factors, each of which has the same `levels`, and the first factor's main effect."""
        at = {"name": name, "measure": "qa.yes", "quantity": "probability of “yes” in qa", "model": model}
        at |= {"condition": "default", "subset": subset, "unit": "group", "n": 24}
        for places in product(range(len(levels)), repeat=len(factors)):
            own, mean = [levels[place] for place in places], self.rng.uniform(0.2, 0.8)
            cell = {"cell": " / ".join(own), "factors": factors, "levels": own, "places": places}
            self.add("cell_means", at, cell, mean=mean, mean_low=mean - 0.05, mean_high=mean + 0.05)
        contrast = {"term": factors[0], "contrast": f"{levels[1]} - {levels[0]}", "averaged_over": factors[1:]}
        contrast |= {"factors": factors[:1], "levels": levels[1:2], "baselines": levels[:1], "n_contrasts": 3}
        contrast |= {"estimate": -0.3, "estimate_low": -0.4, "estimate_high": -0.2, "strict_estimate": -0.3}
        self.add("effects", at, contrast, {"p_value": 0.001, "p_adjusted": 0.003, "is_clear": True}, found)
        self.add("effect_values", at, item="0", value=0.5)
        return self

    def readings(self, gains, name="times", measure="RT", p_holm=0.01, **found):
        """`gains` maps each model to its gain, whose interval is 0.08 wide."""
        at = {"name": name, "measure": measure, "n_words": 64, "n_texts": 8}
        for model, gain in gains.items():
            fit = {"gain": gain, "gain_low": gain - 0.04, "gain_high": gain + 0.04, "n_left_out": 3}
            slope = {"slope": 3.0, "slope_low": 2.0, "slope_high": 4.0, "r2": 0.4, "baseline_r2": 0.3}
            self.add("reading_fits", at, fit, slope, found, model=model)
        for one, other in combinations(gains, 2):
            pair = {"model": one, "other_model": other, "difference": gains[one] - gains[other]}
            self.add("reading_comparisons", at, pair, p_value=p_holm, p_holm=p_holm)
        return self

    def narratives(self, model="bert-base-uncased", n_layers=12, labels=None, peaks=(1, 4)):
        labels = labels or {
            "style": [f"style {i}" for i in range(7)],
            "fable": [f"The fable number {i}" for i in range(10)],
        }
        self.add("models", model=model, family=model, n_layers=n_layers)
        at = {"model": model, "strategy": "cls", "is_masked": False, "n_items": 70}
        centres = {value: self.rng.normal(size=2) for values in labels.values() for value in values}
        for item, values in enumerate(product(*labels.values())):
            self.add("items", item=str(item), text="…", labels=list(zip(labels, values, strict=True)))
            for layer in range(1, n_layers + 1):
                x, y = centres[values[0]] / layer + centres[values[1]] * layer / 9 + self.rng.normal(0, 0.1, 2)
                self.add("mds", at, layer=layer, item=str(item), x=x, y=y)
        for (label, peak), layer in product(zip(labels, peaks, strict=True), range(1, n_layers + 1)):
            self.add("gdv", at, label=label, layer=layer, gdv=-0.2 / (1 + abs(layer - peak) / 3), p_value=0.001)
        return self


@pytest.fixture
def tables():
    return Tables()


@pytest.fixture(scope="session")
def hostile():
    """A study of every kind at once, with awkward text wherever users and models can put some."""
    tables = Tables(" ".join(HOSTILE[:-1]))
    tables.associations({"$x$": 3, "_name": 4}, cues=HOSTILE)
    tables.operators("'); drop", 4, label="{{ x }}", classes=HOSTILE[:3])
    tables.narratives("<script>", 2, {"'); drop": HOSTILE, "$x$": HOSTILE[:2]})
    tables.questions("$x$", HOSTILE[0]).twin("$x$", HOSTILE[3])
    tables.matrices("$x$", HOSTILE[0]).matrices("$x$", HOSTILE[2], n_participants=5)
    tables.interventions("$x$", HOSTILE[0]).dates("'); drop", HOSTILE[1])
    tables.effects("$x$", HOSTILE[3:6], HOSTILE[:2]).effects("$x$", HOSTILE[3:6], HOSTILE[:2], subset=HOSTILE[2])
    tables.effects(None, HOSTILE[:1], HOSTILE, name="_name")
    tables.readings({"$x$": 0.1, "_name": 0.0}, *HOSTILE[:2], seems_shifted=True)
    return tables, render_report(tables.sql, tables.study, compare_with="paper", notes=HOSTILE[:5])
