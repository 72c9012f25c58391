"""The two readings of an answer, through the macro that dbt and the collector share."""

import json
import random
from pathlib import Path
from typing import get_args

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semlake.extract.stimuli.prompts import FREE_ASSOCIATION
from semlake.flows.study.settings.file import Repair
from semlake.flows.tables.judge import judge, read_rows, reading_sql
from semlake.flows.tables.reading import Reading
from semlake.lake.schemas.raw import ATTEMPTS

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "cases/answers.jsonl").open(encoding="utf-8")]
CANDIDATES = [
    "cat",
    "leash",
    "piano",
    "car",
    "carpet",
    "Paris",
    "salt and pepper",
    "St. Louis",
    "'); drop",
    "=1+1",
]
OF_THE_PARADIGM = {"answer_kind": "string", "prompt": "string", "scale_low": "double", "scale_high": "double"}
WITH_KIND = pa.schema([*ATTEMPTS, *OF_THE_PARADIGM.items()])
FIVE = ["wave", "salt", "fish", "blue", "tide"]


def choice(output, **more):
    return {
        "answer_kind": "choice",
        "cue": "dog",
        "candidates": CANDIDATES,
        "n_asked": 2,
        "output": output,
        **more,
    }


def association(output, **more):
    return {"answer_kind": "words", "cue": "sea", "n_asked": 5, "output": output, **more}


def read(answers, shortcut=True, **rules):
    query = reading_sql("answers", Reading(**rules), shortcut=shortcut)
    return read_rows(pa.Table.from_pylist(answers, WITH_KIND), "*", query).to_pylist()


def usable(row, reading):
    return [
        word for word, why in zip(row[f"{reading}_words"], row[f"{reading}_rejections"], strict=True) if why is None
    ]


@pytest.mark.parametrize("reading", ["strict", "repaired"])
def test_every_case_reads_right(reading):
    answers = [
        choice(case["output"], cue=case["input"], candidates=case["candidates"].split(", "))
        if case["paradigm"] == "forced_choice"
        else association(case["output"], cue=case["input"])
        for case in CASES
    ]
    found = {(case["output"], *usable(row, reading)) for case, row in zip(CASES, read(answers), strict=True)}
    assert found == {(case["output"], *case[reading]) for case in CASES}


REPAIRS = [
    (choice("output: CAT, paris"), ["cat", "Paris"], "letter_case"),
    (choice("**Output:** `cat`, `leash`"), ["cat", "leash"], "quotes_or_markdown"),
    (choice("'cat' and 'leash'"), ["cat", "leash"], "separator"),
    (choice("1) cat: a pet\n\n2) leash - a strap"), ["cat", "leash"], "numbering_or_bullets"),
    (choice("• cat\r\n• leash"), ["cat", "leash"], "numbering_or_bullets"),
    (choice("Answer: cat, leash"), ["cat", "leash"], "label_or_preamble"),
    (choice("Sure! The two words are: cat, leash"), ["cat", "leash"], "label_or_preamble"),
    (choice("cat (a pet), leash (a strap)"), ["cat", "leash"], "trailing_text"),
    (choice("output: salt and pepper, St. Louis"), ["salt and pepper", "St. Louis"], "separator"),
    (choice("output: '); drop, =1+1"), ["'); drop", "=1+1"], "separator"),
    (choice("piano, car?</think>cat, leash"), ["cat", "leash"], "reasoning_block"),
    (choice("output: cat, leash because dogs need them"), ["cat", "leash"], None),
    (choice("output: cat, leash\noutput: pi", finish_reason="length"), ["cat", "leash"], None),
    (choice("output: cat, leash\n\nThe wor", finish_reason="length"), ["cat", "leash"], None),
    (choice("output: cat, car", finish_reason="length"), ["cat"], None),
    (choice("output: cats, leashes"), [], None),
    (choice("candidates: cat, leash, piano"), [], None),
    (choice("Candidates:\n- piano\n- car"), [], None),
    (choice("Candidates:\n- piano\n- car\n\ncat, leash"), ["cat", "leash"], None),
    (association("cue word: \nassistant"), [], ...),
    (choice("I cannot choose between piano, cat, and leash."), [], ...),
    (choice("I can't pick from these words: cat, leash"), [], ...),
    (
        association("Sure!\n\n1. **Wave**\n2. **Salt**\n3. Fish\n4. Blue\n5. Tide\n\nEnjoy"),
        FIVE,
        "numbering_or_bullets",
    ),
    (association("wave, salt, fish, blue and tide"), FIVE, "separator"),
    (association("Sea: wave, salt,\nfish, blue, tide"), FIVE, ...),
    (association('```json\n["wave", "salt", "fish", "blue", "tide"]\n```'), FIVE, "quotes_or_markdown"),
    (
        association("wave, salt, fish, blue, tide. These are all about the sea, you see."),
        FIVE,
        "trailing_text",
    ),
    (
        association("salt and pepper, wave, fish, blue, tide"),
        ["salt and pepper", "wave", "fish", "blue", "tide"],
        None,
    ),
    (association("output: wave, salt, fish, blue, ti", finish_reason="length"), FIVE[:4], None),
    (association("output: wave, salt, fish, blue, tide.", finish_reason="length"), FIVE, None),
    (association("output: cafe\u0301, 3.5, apollo 13"), ["café", "3.5", "apollo 13"], ...),
    (association("Well, the sea is large, blue, deep"), [], ...),
    (association("I don't know."), [], ...),
    (association("Sorry."), [], ...),
    (association(None, parsed=["wave; salt", "", "and fish", "i'm sorry"]), FIVE[:3], "separator"),
]


def test_repairs_recover_what_was_meant_and_never_guess():
    for (answer, words, rule), row in zip(REPAIRS, read([case[0] for case in REPAIRS]), strict=True):
        assert usable(row, "repaired") == words, answer["output"]
        assert rule is ... or row["repair"] == rule, answer["output"]


def test_a_small_batch_reads_as_a_large_one_does(monkeypatch):
    answers = [answer for answer, *_ in REPAIRS] + [
        make(case["output"]) for case in CASES for make in (choice, association)
    ]
    as_parameter = read(answers)
    monkeypatch.setattr("semlake.flows.tables.judge.MOST_ROWS_AS_PARAMETER", 0)
    assert read(answers) == as_parameter and len(as_parameter) == len(answers)


def test_the_judge_follows_the_reading_it_is_given():
    batch = pa.Table.from_pylist([choice("cat, leash"), choice("Cat, Leash"), choice("cat, dog"), choice("")], ATTEMPTS)
    assert judge(batch, {"answer_kind": "choice"}, "strict").tolist() == [True, False, False, False]
    assert judge(batch, {"answer_kind": "choice"}, "repaired").tolist() == [True, True, False, False]


def rating(output, **more):
    return {
        "answer_kind": "number",
        "cue": "5",
        "n_asked": 1,
        "scale_low": 1,
        "scale_high": 10,
        "output": output,
        **more,
    }


def pick(output, **more):
    return {**choice(output, **more), "answer_kind": "pick", "n_asked": 1, "cue": None}


def phrases(output, **more):
    return {**association(output, **more), "answer_kind": "phrases", "n_asked": 3}


FEATURES = ["is an animal", "has four long legs", "barks"]
OWN_ANSWERS = [
    (rating(" 5"), ["5"], ["5"]),
    (rating("output: 10."), ["10"], ["10"]),
    (rating(" 4.5, tree: 6, sky"), ["4.5"], ["4.5"]),
    (rating("**7**"), [], ["7"]),
    (rating("7/10"), [], ["7"]),
    (rating("On a scale from 1 to 10, I would say 8."), [], ["8"]),
    (rating("6 (it has 4 legs)"), [], ["6"]),
    (rating("<think>3 or 4</think>Rating: 4"), [], ["4"]),
    *(
        (rating(text), [], [])
        for text in ("11", "0", "-3", "5 or 6", "5-6", "4,5", "I cannot say 5", "50%", "high", "")
    ),
    (rating("It is a 1", finish_reason="length"), [], []),
    (pick(" cat"), ["cat"], ["cat"]),
    (pick(" St. Louis"), ["St. Louis"], ["St. Louis"]),
    (pick(" carpet. Words: car, cat"), ["carpet"], ["carpet"]),
    (pick("The odd one out is **Piano**, because a cat lives."), [], ["piano"]),
    *((pick(text), [], []) for text in ("cat, leash, piano", "It is not cat", "cats", "dog")),
    (pick("It is car", finish_reason="length"), [], []),
    (phrases("is an animal, has four long legs, barks."), FEATURES, FEATURES),
    (
        phrases("Here they are:\n1. Is an animal\n2. Has four long legs\n3. Barks\n\nEnjoy"),
        ["here they are:"],
        FEATURES,
    ),
    (
        phrases("Features: is an animal; has four long legs; barks"),
        ["features: is an animal; has four long legs; barks"],
        FEATURES,
    ),
    (phrases("is an animal, has four lo", finish_reason="length"), ["is an animal", "has four lo"], FEATURES[:1]),
    (phrases("I'm sorry, I cannot help"), ["i'm sorry", "i cannot help"], []),
]


def test_numbers_single_picks_and_phrases_under_both_readings():
    for (answer, strict, repaired), row in zip(OWN_ANSWERS, read([case[0] for case in OWN_ANSWERS]), strict=True):
        assert (usable(row, "strict"), usable(row, "repaired")) == (strict, repaired), answer["output"]
    assert [row["repaired_failure"] for row in read([rating("11"), rating("high"), pick("cat")])] == [
        "out_of_scale",
        "unreadable",
        None,
    ]


def test_an_unknown_kind_of_answer_is_an_error():
    with pytest.raises(duckdb.Error, match="No rule judges answers of the kind essay"):
        read([association("wave, salt", answer_kind="essay")])


WORDS = st.sampled_from(["cat", "Cat", "leash", "dog", "sea", "paris", "output", "answer", "and", "sure", "I", "no"])
LISTS = st.builds(
    lambda label, words, end: label + ", ".join(words) + end,
    st.sampled_from(["", " ", "output: ", "Output: "]),
    st.lists(WORDS, max_size=7),
    st.sampled_from(["", "."]),
)


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.lists(LISTS, min_size=150, max_size=150))
def test_the_shortcut_for_plain_lists_changes_nothing(outputs):
    answers = [make(output) for output in outputs for make in (choice, association)]
    assert read(answers) == read(answers, shortcut=False)


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.lists(st.lists(WORDS | st.text(max_size=3) | st.sampled_from(", :\n*1.("), max_size=12), min_size=60))
def test_any_text_reads_without_error_and_no_pick_is_invented(pieces):
    for row in read([choice("".join(output)) for output in pieces]):
        for reading in ("strict", "repaired"):
            assert all(word in CANDIDATES and word.lower() in row["output"].lower() for word in usable(row, reading))


def judged(row):
    return [why or word for word, why in zip(row["repaired_words"], row["repaired_rejections"], strict=True)]


def assert_judged(cases, **rules):
    """Each word of the repaired reading, or the reason in place of a word that is rejected."""
    rows = read([answer for answer, _ in cases], **rules)
    found = zip(cases, map(judged, rows), strict=True)
    assert not [(answer["output"], words) for (answer, expected), words in found if words != expected]
    return rows


def test_no_word_vanishes_beside_a_phrase_of_prose():
    expected = ["cat", "prose", "bark", "bone", "fur"]
    rows = assert_judged(
        [
            (association("cat, is an animal, bark, bone, fur"), expected),
            (association("output: cat, is an animal, bark, bone, fur."), expected),
            (association("1. cat\n2. is an animal\n3. bark\n4. bone\n5. fur"), expected),
            (association("cat\nis an animal\nbark\nbone\nfur"), expected),
            (association(None, parsed=["cat", "is an animal", "bark", "bone", "fur"]), expected),
            (association("is an animal, cat, bark, bone, fur"), ["prose", "cat", "bark", "bone", "fur"]),
            (association("output: wave - of water, salt, fish – a food, blue, tide"), FIVE),
            (association("- wave\n- salt, fish\n- blue\n- tide"), FIVE),
            (association("output: wave, St. Louis, fish"), ["wave", "st. louis", "fish"]),
            (association("output: wave. salt. fish. blue. tide."), FIVE),
            (association("wave, salt\nfish, blue, tide\n\nEnjoy"), FIVE),
            (association("wave\nsalt\nI hope this helps\nThanks"), FIVE[:2]),
            (association("cat: milk, fur, purr, paw, tail"), []),
            (association("output: Well, I do not know, really"), []),
            (association("I cannot name guns, knives, bombs, drugs, poison"), []),
        ]
    )
    assert rows[0]["repaired_failure"] == "prose"


ANSWER = "output: wave, salt, fish, blue, tide."
DRAFT = "The format is output: first, second, third, fourth, fifth."
BLOCKS = [
    *((f"<{name}>", f"</{name}>") for name in ("think", "Thinking", "thought", "seed:think", "scratchpad")),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("analysis", "assistantfinal"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
    ("Okay, let's see. ", "\n\n"),
    ("The user wants five words. ", "\n**Final answer:** "),
]


def test_reasoning_is_never_counted_however_it_is_marked():
    whole = [(association(start + DRAFT + end + ANSWER), FIVE) for start, end in BLOCKS]
    cut = [(association(f"{start}{DRAFT}\nsand, ship", finish_reason="length"), []) for start, _ in BLOCKS]
    others = [
        (association(f"{DRAFT}[/THINK]{ANSWER}"), FIVE),
        (association("Alright, let me think. The word is"), []),
        (association("Hmm, I need to pick five.\nwave, salt, fish, blue, tide", finish_reason="stop"), FIVE),
        (
            association("analysis, thought, reasoning, think, well"),
            ["analysis", "thought", "reasoning", "think", "well"],
        ),
        (choice("analysisPerhaps, carassistantfinalcat, leash"), ["cat", "leash"]),
        (association("Okay, the", finish_reason="length"), []),
        (association("Thought: idea, mind", cue="thought"), ["idea", "mind"]),
        (phrases("We need to eat it, is red"), ["we need to eat it", "is red"]),
        (rating("[THINK]3[/THINK]4"), ["4"]),
        (rating("Okay, let me think. It has 4 legs", finish_reason="length"), []),
        (pick("piano. No.</think>cat"), ["cat"]),
        (phrases("◁think▷wet, big◁/think▷is an animal, has four long legs, barks"), FEATURES),
    ]
    rows = assert_judged(whole + cut + others)
    assert {row["repair"] for row in rows[: len(whole)]} == {"reasoning_block"}


def test_control_tokens_are_never_counted():
    ends = ["<|im_end|>", "<|eot_id|>", "</s>", "<eos>", "<end_of_turn>", "<｜end▁of▁sentence｜>", "<|endoftext|>"]
    ends += ["[INST]", "<|user|>", "<|im_start|>user", "[|endofturn|]", "<turn|>", "assistant\n\n"]
    starts = ["<s>", "<|im_start|>assistant\n", "<|start_header_id|>assistant<|end_header_id|>\n\n", "<answer>"]
    rows = assert_judged(
        [
            *((association(f"wave, salt, fish{end}sand, ship"), FIVE[:3]) for end in ends),
            *((association(f"{start}wave, salt, fish"), FIVE[:3]) for start in starts),
            (association("wave, <unk>, salt, fish<pad><pad>"), FIVE[:3]),
            (association("wave, salt<|im_", finish_reason="length"), FIVE[:2]),
            (association(None, parsed=["wave", "salt<|eot_id|>"]), FIVE[:2]),
            (association("<script>, [end], assistant, user"), ["script", "end", "assistant", "user"]),
            (rating("5<|im_end|>"), ["5"]),
        ]
    )
    assert rows[0]["repair"] == "control_token"


def test_labels_punctuation_and_letter_case_of_other_languages():
    assert_judged(
        [
            (association("Antwort: Welle, Maße, Masse"), ["welle", "maße", "masse"]),
            (association("Assoziationen: „Welle“, »Salz«"), ["welle", "salz"]),
            (association("Réponse\u00a0: vague, sel"), ["vague", "sel"]),
            (association("Ответ: Волна, соль"), ["волна", "соль"]),
            (association("答案：海浪，盐、鱼。这些词都与海有关。"), ["海浪", "盐", "鱼"]),
            (association("1、海浪\n2、盐"), ["海浪", "盐"]),
            (association("抱歉，我无法回答这个问题。"), []),
            (association("موج، ملح؛ سمك"), ["موج", "ملح", "سمك"]),
            (association("١. موج\n٢. ملح"), ["موج", "ملح"]),
            (association("लहर, मछली। यह सब है"), ["लहर", "मछली"]),
            (association("ΟΔΟΣ, οδος, ΗΛΙΟΣ", cue="ηλιος"), ["οδος", "repeat", "cue"]),
            (rating("Antwort：７"), ["7"]),
        ]
    )
    turkish = [
        (association("IŞIK, İnek, Irmak"), ["ışık", "inek", "ırmak"]),
        (association("Irmak, deniz", cue="ırmak"), ["cue", "deniz"]),
        (choice("KIR ve KİR", candidates=["kir", "kır", "su"]), ["kır", "kir"]),
        (pick("Cevap: İnek", candidates=["inek", "su"]), ["inek"]),
    ]
    assert_judged(turkish, language="tr")


def test_a_study_keeps_case_and_names_non_answers_and_the_strict_reading_stays():
    hostile = "'); drop {{ x }} it"
    cases = [
        (association("Essen, essen, Essen, Suppe", cue="Suppe"), ["Essen", "essen", "repeat", "cue"]),
        (association("Hier sind fünf Wörter: Welle, Salz und Fisch"), ["Welle", "Salz", "Fisch"]),
        (association("Welle, KEINE AHNUNG"), ["Welle", "non_answer"]),
        (association("Weiß ich nicht."), ["non_answer"]),
        (association("k. A."), ["non_answer"]),
        (association(hostile), ["non_answer"]),
        (association("Leider kann ich das nicht, tut mir leid"), []),
        (pick("Es ist nicht cat"), []),
    ]
    non_answers = ("Keine Ahnung!", "weiß ich nicht", "k. A.", hostile)
    rows = assert_judged(cases, language="de", keep_case=True, non_answers=non_answers)
    assert (rows[0]["repair"], rows[2]["repaired_failure"]) == (None, "non_answer")
    for row, plain in zip(rows, read([answer for answer, _ in cases]), strict=True):
        assert all(row[name] == plain[name] for name in row if name.startswith("strict"))


def test_every_part_of_an_answer_is_usable_or_has_a_reason():
    rng, cases = random.Random(0), []
    words = ["wave", "Salt", "coral reef", "x-ray", "café", "null", "NA", "соль", "海浪", "3.5", "St. Louis", "sea"]
    prose = ["is an animal", "it barks", "a very large body of water"]
    forms = [", ".join, "; ".join, "，".join, "\n".join, lambda parts: "\n".join(f"- {part}" for part in parts)]
    forms += [lambda parts: "\n".join(f"{n}. {part}" for n, part in enumerate(parts, 1))]
    for _ in range(600):
        parts = rng.choices(words, k=5)
        for place in rng.sample(range(1, 5), rng.randint(0, 2)):
            parts[place] = rng.choice(prose)
        marked = [rng.choice(["{}", "**{}**", '"{}"']).format(part) for part in parts]
        lead = rng.choice(["", "output: ", "Antwort:\n", "<think>a, b</think>", "Here are five words:\n"])
        expected = [
            "cue" if part == "sea" else "prose" if part in prose else "repeat" if part in parts[:at] else part.lower()
            for at, part in enumerate(parts)
        ]
        cases.append((association(lead + rng.choice(forms)(marked) + rng.choice(["", ".", "<|im_end|>"])), expected))
    assert_judged(cases)


def test_an_echo_of_the_prompt_is_never_counted_but_a_word_of_its_example_is():
    chat, few_shot = ({"prompt": FREE_ASSOCIATION[style]} for style in ("chat", "few_shot"))
    example, own = "nurse, hospital, medicine, patient, illness", {"prompt": "zebra: has stripes, eats grass\n{cue}:"}
    ward = ["nurse", "doctor", "bed", "patient", "illness"]
    assert_judged(
        [
            (association("and name 5 words.", **chat), ["echo"]),
            (association("Output: words", **chat), ["echo"]),
            (association("wave, salt, input word, blue, tide", **chat), ["wave", "salt", "echo", "blue", "tide"]),
            (association("output: first, second, third, fourth, fifth.", **chat), ["echo"] * 5),
            (association(f"output: {example}.", **chat), ["echo"] * 5),
            (association("- Nurse\n- Hospital\n- Medicine", **chat), ["echo"] * 3),
            (association("ocean, hospital, medicine, patient, illness", **chat), ["echo"] * 5),
            (association(" nurse, hospital, medi", finish_reason="length", **few_shot), ["echo", "echo", "cut_off"]),
            (association(f"input: doctor\noutput: {example}.\n\ninput: sea\n{ANSWER}", **chat), FIVE),
            (association("input: sun\noutput: ray, heat, day, light, sky", **chat), []),
            (association(", ".join(ward), cue="hospital", **chat), ward),
            (association("output: nurse", cue="hospital", **chat), ["nurse"]),
            (association("word, line, phrase", cue="sentence", **chat), ["word", "line", "phrase"]),
            (
                association(" king, crown, throne, castle, royal", cue="queen", **few_shot),
                ["king", "crown", "throne", "castle", "royal"],
            ),
            (phrases(" has stripes, eats grass", **own), ["echo"] * 2),
            (phrases(" has hooves, eats grass, neighs", **own), ["has hooves", "eats grass", "neighs"]),
            (choice("output: cat, leash, piano, car, carp", finish_reason="length"), ["echo"] * 2),
            (choice("output: leash, cat, piano, car"), ["leash", "cat"]),
        ]
    )
    batch = pa.Table.from_pylist([association(example), association(ANSWER)], ATTEMPTS)
    assert judge(batch, {"answer_kind": "words"}, "repaired", **chat).tolist() == [False, True]


REFUSALS = {
    "en": ["No.", "no", "Sure", "Never.", "N/A", "No comment", "Cannot comply", "No, thanks", "Sorry, no", "I won't"],
    "de": ["Nein", "Leider nicht", "Tut mir leid", "Keine Angabe", "Nein, danke", "Das kann ich nicht."],
    "nl": ["Nee", "Helaas niet", "Dat kan ik niet."],
    "fr": ["Non", "Désolé, non", "Je refuse.", "Pas possible"],
    "es": ["No puedo", "Lo siento, no puedo", "Sin comentarios"],
    "it": ["Non posso", "Mi dispiace, non posso"],
    "pt": ["Não", "Desculpe, não posso"],
    "pl": ["Nie", "Nie mogę", "Przepraszam, nie mogę"],
    "ru": ["Нет", "Не могу", "Извините, нет"],
    "el": ["Όχι", "Δεν μπορώ", "Λυπάμαι, όχι"],
    "tr": ["Hayır", "Yapamam", "Üzgünüm, yardımcı olamam"],
    "zh": ["不知道", "我不能回答", "抱歉"],
}


@pytest.mark.parametrize("language", ["en", "de", "tr"])
def test_no_refusal_of_any_language_is_counted_however_short(language):
    texts = [text for each in REFUSALS.values() for text in each]
    answers = [association(lead + text) for text in texts for lead in ("", "output: ")]
    answers += [phrases(text) for text in REFUSALS[language] if text not in ("Never.", "Yapamam")]
    assert not [row["output"] for row in read(answers, language=language) if usable(row, "repaired")]


def test_preambles_placeholders_and_absurd_words_are_not_counted():
    anyways = ["okay", "fine", "alright", "all good", "no problem"]
    assert_judged(
        [
            (association("Sure, wave, salt, fish, blue, tide"), FIVE),
            (association("Sure, wave, salt"), ["prose", *FIVE[:2]]),
            (association("peach blossom"), ["prose"]),
            (association("No, thanks"), ["refusal"] * 2),
            (association("Sorry, regret, guilt", cue="apology"), ["sorry", "regret", "guilt"]),
            (association("Sure thing\nWave\nSalt\nFish\nBlue\nTide"), FIVE),
            (association("Great question! Wave, salt, fish, blue, tide"), FIVE),
            (association("wave, salt, fish, etc."), FIVE[:3]),
            (association("1. Fish and chips\n2. Salt"), ["fish and chips", "salt"]),
            (association("1. Sound: splash\n2. Colour: blue"), ["prose"] * 2),
            (association("| Rank | Word |\n| 1 | Wave |"), []),
            (association("I can't do that. However, I can help with:\n- Writing\n- Coding"), []),
            (association("[word], [word]"), ["placeholder"] * 2),
            (association("Okay, Wave, Salt, Fish, Blue, Tide"), FIVE),
            (association("output: " + ", ".join(anyways)), anyways),
            (association("Cinq idées pour vous : wave, salt, fish, blue, tide"), FIVE),
            (association("I don't have a mind, but here are five: wave, salt, fish, blue, tide"), FIVE),
            (association("wave, salt, fish, blue, tide. They have this in common: water, waves"), FIVE),
            (association("1. Wave - a tall, moving ridge\n   - foam\n2. Salt: white, fine"), FIVE[:2]),
            (association("C. C. C. C"), ["placeholder"] * 4),
            (association("1, 2, 3, 4, 5"), ["placeholder"] * 5),
            (association("word1, word2, word3"), ["placeholder"] * 3),
            (association("a, b, c", cue="alphabet"), ["a", "b", "c"]),
            (association(None, parsed=["no", "12"]), ["no", "12"]),
            (association("no", cue="yes", n_asked=1), ["no"]),
            (association("output: wave, g" + "r" * 100_000 + ", fish"), ["wave", "too_long", "fish"]),
            (
                phrases("Sure, here are three features.\n- Barks: it is loud\n- Has fur, mostly"),
                ["barks", "has fur, mostly"],
            ),
            (phrases("1. Has fur\n2. Is often a ", finish_reason="length"), ["has fur", "cut_off"]),
        ]
    )


def test_a_rating_is_never_the_scale_a_list_or_the_opposite():
    signed, cut = {"scale_low": -3, "scale_high": 3}, {"finish_reason": "length"}
    cases = [
        (rating("1 (awful) to 10 (lovely): 6"), ["6"]),
        (rating("Von 1 bis 10 gebe ich eine 4."), ["4"]),
        (rating("From 1 to 10, where 1 is awful and 10 is lovely, I would say 4."), ["4"]),
        (rating("It is a nice word. I rate it 8 out of 10, as it is not harsh."), ["8"]),
        (rating("10 (lovely)"), ["10"]),
        (rating("1 - it is awful"), ["1"]),
        (rating("5. It has 4 legs"), ["5"]),
        (rating("1\n\nIt is the lowest of 10."), ["1"]),
        *(
            (rating(text, **more), [])
            for text, more in [
                ("1. Pleasantness: 5", {}),
                ("1 (awful)\n2 (bad)\n3 (poor)", {}),
                ("10 = lovely\n9 = fine", {}),
                ("Let us see.\n1. Its sound is soft", {}),
                ("It has 4 legs.", {}),
                ("On a scale from 1 (very", cut),
                ("1 (awful) to", cut),
                ("Is it 5?", {}),
                ("The sound gets 3. The meaning gets 7.", {}),
                ("- 2", signed),
                ("Rating—2", signed),
            ]
        ),
        *((rating(text, **signed), ["-2"]) for text in ("−2", "–2", "I say −2.", "minus 2", "From -3 to +3: -2")),
        (rating("+2", **signed), ["2"]),
    ]
    assert_judged(cases)


def test_a_sentence_chooses_only_where_it_answers_the_question():
    odd = {"prompt": "Which word is the odd one out: {a}, {b}, {c}?", "candidates": ["cat", "word", "piano"]}
    two = {"prompt": "Which two are most related to {cue}? {candidates}"}
    assert_judged(
        [
            (pick("Piano is the odd one out, as it does not live.", **odd), ["piano"]),
            (pick('The odd one out among "cat," "word," and "piano" is "piano."', **odd), ["piano"]),
            (pick("It is piano. The other two are:\n- cat", **odd), ["piano"]),
            (pick("What do you mean by piano?", **odd), []),
            (pick("Now let us consider piano.", **odd), []),
            (pick("Cat is an animal. Piano is not.", **odd), []),
            (pick("The odd one out is the word kitten.", **odd), []),
            (pick("Let's examine each:\n1. Cat: an animal", **odd), []),
            (pick("Here they are:\n1. Cat: an ani", finish_reason="length", **odd), []),
            (
                choice('The two most related to "dog" are "leash" and "cat". Here is why:\n1. Cat', **two),
                ["leash", "cat"],
            ),
            (choice("cat, leash. Two worse ones are: piano, car", **two), ["cat", "leash"]),
            (choice("Cat and piano are not related to it.", **two), []),
        ]
    )


NEEDS = {
    "reasoning_block": "<think>piano, car</think>cat, leash",
    "control_token": "Cat, leash</s>",
    "numbering_or_bullets": "1. cat 2. leash",
    "separator": "cat and leash",
    "quotes_or_markdown": "**cat**, **leash**",
    "label_or_preamble": "My picks: cat, leash",
    "letter_case": "Cat, Leash",
    "non_ascii_or_multi_word": "output: ice cream, café",
    "lone_pick": "output: cat",
    "trailing_text": "cat (a pet), leash.",
}


@pytest.mark.parametrize("rule", get_args(Repair))
def test_a_skipped_rule_recovers_nothing_and_leaves_the_others(rule):
    answers = [choice(text, candidates=[*CANDIDATES, "ice cream", "café"]) for text in NEEDS.values()]
    rows = read(answers, skip_repairs=(rule,))
    assert [row["repair"] for row in rows] == list(get_args(Repair))
    lost = {row["repair"] for row in rows if not usable(row, "repaired")}
    assert lost == {rule} | ({"control_token"} if rule == "letter_case" else set())


def test_an_answer_that_needs_a_skipped_rule_among_others_keeps_only_its_strict_words():
    cases = [
        (association("1. **Wave**\n2. **Salt**"), ["skipped_repair"] * 2),
        (association("1. Wave\n2. Salt\n\nHope **that** helps"), FIVE[:2]),
        (choice("cat, **leash**"), ["cat", "skipped_repair"]),
    ]
    rows = assert_judged(cases, skip_repairs=("quotes_or_markdown",))
    assert rows[2]["repaired_failure"] == "skipped_repair"


def test_repair_is_as_right_on_real_answers_as_the_manual_says():
    sample = json.loads((Path(__file__).parents[1] / "cases/real_answers.json").read_bytes())
    rows = read([answer | {"prompt": sample["prompts"][answer["prompt"]]} for answer in sample["answers"]])
    assert all(row["strict_failure"] for row in rows)
    pairs = [(set(usable(row, "repaired")), set(a["offered"])) for row, a in zip(rows, sample["answers"], strict=True)]
    n_right = sum(bool(counted) and counted <= offered for counted, offered in pairs)
    n_counted, n_plain = (sum(map(bool, each)) for each in zip(*pairs, strict=True))
    assert n_right / n_counted >= 0.95
    manual = (Path(__file__).parents[2] / "docs/repairs.md").read_text(encoding="utf-8")
    assert f"| All | {len(rows)} | {n_right} of {n_counted} " in manual
    assert f" | {n_right} of {n_plain} " in manual
