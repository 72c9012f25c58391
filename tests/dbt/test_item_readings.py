"""Written answers about texts, through the macro that dbt and the collector share."""

import pyarrow as pa
import pytest

from semlake.flows.tables.judge import read_rows, reading_sql
from semlake.flows.tables.reading import Reading
from semlake.lake.schemas.raw import ATTEMPTS

OF_THE_PARADIGM = {"answer_kind": "string", "prompt": "string", "scale_low": "double", "scale_high": "double"}
PROMPT = "Yes or no? Is this sentence polite: {text}"
YES_NO = {"yes": "yes", "Yes": "yes", "no": "no"}
CUT = "…"
"""It ends an answer that the token limit cut."""

# Each set of spellings has the answers that both readings take, those that only repair takes, and those that fail.
CASES = {
    "yes or no": (
        YES_NO,
        {" yes": "yes", "Yes.": "yes", "output: no": "no", "no\n": "no"},
        {
            "No": "no",
            "YES!": "yes",
            "No, because the dog never ran.": "no",
            "No because it is rude": "no",
            f"Yes, the sentence is poli{CUT}": "yes",
            "Yes, there is no insult in it.": "yes",
            "Yes, not no.": "yes",
            "No, I don't think so.": "no",
            "**No**\n\nIt is rude.": "no",
            'The answer is "no".': "no",
            "Sure! Answer: yes": "yes",
            "<think>yes?</think>no": "no",
            "no<|im_end|>": "no",
        },
        [
            *("", "yes and no", "Yes, and no.", "yes/no", "Yes or no?", "Yes. No.", "yes\nno", "no idea", "not yes"),
            *("Yes?", "No one knows.", "No-one", "Nobody", "yesterday", "No, I don't know.", "Yes, I can help."),
            *("Yes, but maybe no.", "Yes, the answer is no.", "The answer is not yes.", "I cannot say yes.", PROMPT),
            *("No, I never saw the dog.", "No. I never saw the dog. Is it polite?", f"No, I never s{CUT}"),
        ],
    ),
    "letters": (
        {"A": "A", "B": "B"},
        {"A": "A", "B.": "B"},
        {"b": "B", "(B)": "B", "B) the cat": "B", "Answer: A": "A", "Option B.": "B", "B. A dog barks.": "B"}
        | {f"A) the dog\n\nThe reason is th{CUT}": "A"},
        ["A dog barks.", "A) the dog\nB) the cat", f"A) the dog is{CUT}", "A or B", "A, B", "A: B", "AB", "C"],
    ),
    "digits": (
        {"1": "1", "2": "2"},
        {"1": "1", "2.": "2"},
        {"The answer is 2.": "2", "2, because it is short": "2"},
        ["12", "1.5", "1,000", "1-2", "1/2", "-1", "2 dogs", "1. Read it.\n2. Think.", f"1. First we{CUT}"],
    ),
    "beginnings": (
        {"New": "short", "New York": "long", "St. Louis": "other", "C++": "code", "C": "letter", "Option 1": "one"},
        {"New": "short", "New York.": "long", "St. Louis": "other", "C++": "code", "C.": "letter", "Option 1": "one"},
        {"new york": "long", "New York, of course": "long", "New, I think": "short", "My choice: Option 1": "one"},
        ["New Jersey", "New Yorker", f"New{CUT}", "New York or St. Louis", "St.", "C#", "short", "long"],
    ),
    "capitals": ({"Polish": "land", "polish": "wax"}, {"polish": "wax"}, {"*Polish*": "land"}, ["POLISH"]),
}


def read(outputs, text="No, I never saw the dog.", rules=None, **trial):
    rows = [
        {"n_asked": 1, "prompt": PROMPT, "slot_values": {"text": text}, **trial}
        | {"output": output.removesuffix(CUT), "finish_reason": "length" if output.endswith(CUT) else "stop"}
        for output in outputs
    ]
    answers = pa.Table.from_pylist(rows, pa.schema([*ATTEMPTS, *OF_THE_PARADIGM.items()]))
    found = read_rows(answers, "*", reading_sql("answers", rules or Reading()))
    return dict(zip(outputs, found.to_pylist(), strict=True))


def options(spellings):
    return {"answer_kind": "option", "candidates": list(spellings), "option_names": list(spellings.values())}


def taken(rows, reading):
    return {output: row[f"{reading}_words"][0] for output, row in rows.items() if not row[f"{reading}_failure"]}


@pytest.mark.parametrize(("spellings", "exact", "repaired", "failing"), CASES.values(), ids=CASES)
def test_an_answer_counts_only_for_an_option_that_it_plainly_gives(spellings, exact, repaired, failing):
    rows = read([*exact, *repaired, *failing], **options(spellings))
    assert taken(rows, "strict") == exact
    assert taken(rows, "repaired") == exact | repaired
    assert {output for output in exact | repaired if rows[output]["repair"]} == set(repaired)


def test_repairs_and_rejections_of_options_are_named_and_can_be_skipped():
    named = {
        "NO": "letter_case",
        "no, as it is rude": "trailing_text",
        "**no**": "quotes_or_markdown",
        "Answer: no": "label_or_preamble",
        "Yes, and no.": "undecided",
        "No, I never saw the dog.": "echo",
        f"no{CUT}": "cut_off",
        "no idea": "unreadable",
    }
    rows = read(named, **options(YES_NO))
    assert {output: row["repaired_failure"] or row["repair"] for output, row in rows.items()} == named
    rows = read(["no", "NO", "**no**"], rules=Reading(skip_repairs=("letter_case",)), **options(YES_NO))
    assert list(taken(rows, "repaired")) == ["no", "**no**"]


def test_an_option_may_be_a_sentence_that_the_prompt_shows():
    good, bad = "The keys are here.", "The keys is here."
    shown = {"slot_values": {"good": good, "bad": bad}, **options({good: "good", bad: "bad"})}
    rows = read([good, f'"{bad}"', "the keys are here.", f"{good}\n{bad}", f"{good} {bad}"], **shown)
    assert list(taken(rows, "repaired").values()) == ["good", "bad", "good"]


def test_a_number_of_the_text_is_no_rating():
    outputs = ["3", "5", "The girl is 5.", 'I would give "The girl is 5." a 2.', "girl is 5"]
    rows = read(outputs, "The girl is 5.", answer_kind="number", scale_low=1, scale_high=7)
    assert taken(rows, "repaired") == {"3": "3", "5": "5", outputs[3]: "2"}


def test_words_of_the_text_are_answers_but_all_of_it_is_an_echo():
    text, own = "The old dog, tired, ate ice cream.", ["old dog", "ice cream"]
    outputs = ["old dog, ice cream", "old dog, ice cream\nInput: A cat sat.\nOutput: cat, mat", text]
    rows = list(read(outputs, text, answer_kind="phrases", n_asked=2).values())
    assert [(row["repaired_words"], row["repaired_failure"]) for row in rows[:2]] == [(own, None)] * 2
    assert rows[2]["repaired_failure"] == "echo"
