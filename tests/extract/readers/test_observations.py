import json

import pytest

from semlake.extract.readers.files import InputFile
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.observations import read_observations
from semlake.extract.readers.sheet import Tally
from semlake.lake.errors import SemlakeError

LAYOUTS = [Layout(("participant", "cue", "response"), item=("cue",), answer=("response",))]
JSPSYCH = [
    {"participant": "p1", "trial_type": "instructions", "response": " "},
    {"participant": "p1", "trial_type": "html-button-response", "cue": "<p>Ready?</p>", "response": 0},
    {"participant": "p1", "trial_type": "html-keyboard-response", "cue": "+", "response": None},
    {"participant": "p1", "trial_type": "survey-text", "cue": "void", "response": {"Q0": "null", "Q1": "empty"}},
    {"participant": "p1", "trial_type": "survey-likert", "cue": "dog", "response": {"Q0": 0}},
    {"participant": "p1", "trial_type": "survey-likert", "cue": "cat", "response": {"Q0": ""}},
]


def as_jspsych_csv(rows):
    """jsPsych quotes every cell, and writes what is not text as JSON."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([row.get(name, "") for name in names] for row in rows)]
    texts = ([cell if isinstance(cell, str) else json.dumps(cell) for cell in line] for line in lines)
    return "".join(",".join('"' + cell.replace('"', '""') + '"' for cell in line) + "\r\n" for line in texts)


def answers(sheets):
    return [(row["cue"], row["response"]) for sheet in sheets for row in sheet.cells.to_pylist()]


@pytest.mark.parametrize(("name", "write"), [("a.csv", as_jspsych_csv), ("a.json", json.dumps)])
def test_a_jspsych_log_gives_its_answers_and_counts_the_rest(save, name, write):
    sheets, tally = read_observations(save(write(JSPSYCH), name), LAYOUTS)
    assert answers(sheets) == [("void", "null, empty"), ("dog", "0")]
    assert tally == Tally(rows=6, files=1, without_item=2, without_answer=2)


def test_null_and_none_are_words_except_in_the_logs_that_write_them(save):
    rows = "p,void,null,1\np,zero,None,1\n"
    assert len(answers(read_observations(save("participant,cue,response,rt\n" + rows), LAYOUTS).sheets)) == 2
    sheets, tally = read_observations(save("participant,cue,response,psychopyVersion\n" + rows), LAYOUTS)
    assert (answers(sheets), tally.without_answer) == ([("void", "null")], 1)


def test_a_folder_has_files_of_different_columns_and_people_who_left_early(save, tmp_path):
    save(as_jspsych_csv(JSPSYCH), "p1.csv")
    save("response;cue;participant;rt\nmoon;sun;p2;512\n", "p2.csv")
    save(as_jspsych_csv(JSPSYCH[:1]), "p3.csv")
    for name in ("p1.log", "p1.psydat", "._p1.csv", "~$p2.xlsx"):
        save(b"\xff\x00", name)
    sheets, tally = read_observations(tmp_path, LAYOUTS)
    assert answers(sheets) == [("void", "null, empty"), ("dog", "0"), ("sun", "moon")]
    assert tally == Tally(rows=8, files=3, without_item=3, without_answer=2, other_files="1 .log, 1 .psydat")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("participant,prompt,response\np2,sun,moon\n", "p2.csv has no column `cue`"),
        ("cue,response\nsun,moon\n", "p2.csv has no column `participant`"),
        ("participant,cue,response\np2,sun,moon\np2,sun\n", "p2.csv, line 3"),
    ],
)
def test_a_fault_in_a_folder_names_its_file(save, tmp_path, content, message):
    save("participant,cue,response\np1,dog,cat\n", "p1.csv")
    save(content, "p2.csv")
    with pytest.raises(SemlakeError, match=message):
        read_observations(tmp_path, LAYOUTS)


def test_nothing_to_read_is_refused(save, tmp_path):
    with pytest.raises(SemlakeError, match="has no table"):
        read_observations(tmp_path, LAYOUTS)
    with pytest.raises(SemlakeError, match="no row with an answer in `response`"):
        read_observations(save("participant,cue,response\np1,dog,\n"), LAYOUTS)


def test_the_cue_wins_over_the_stimulus_that_jspsych_adds(save, tmp_path):
    layouts = [Layout(("input", "response"), (), {"input": ("cue", "stimulus")}, ("input",), ("response",))]
    save("stimulus,cue,response\nWelcome,,a\nName a word,dog,cat\n", "p1.csv")
    [sheet], _ = read_observations(tmp_path, layouts)
    assert sheet["input"].to_pylist() == ["dog"]
    save("stimulus,response\nWelcome,a\n", "p2.csv")
    with pytest.raises(SemlakeError, match=r"p2.csv has only `stimulus`.*--columns input=cue"):
        read_observations(tmp_path, layouts)
    assert read_observations(InputFile(tmp_path, columns={"input": "cue"}), layouts).tally == Tally(3, 2, 2, 0)
