import pytest

from semlake import SemlakeError
from semlake.extract.readers.ratings import read_ratings
from semlake.extract.readers.sets import read_triplets
from semlake.extract.readers.sheet import tally_of
from semlake.extract.readers.trials import read_trials


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.csv").write_text(text, encoding="utf-8")
        return tmp_path / "file.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "subject,cue,response,rt\n007,dog,cat,512\n007,dog,bone,600\n",
        "participant;cue;position;response;rt\n007;dog;2;bone;512\n007;dog;1;cat;512\n",
        "subject,cue,response,rt\n007,dog,cat，bone,512\n",
        "participantID,cue,R1,R2,R3,rt\n007,dog,cat,bone,No more responses,512\n",
        'subject,stimulus,response,rt\n007,<p>Hello</p>,,9\n007,dog,"{""Q0"":""cat"",""Q1"":""bone""}",512\n',
    ],
)
def test_every_layout_of_participants_gives_the_same_trial(saved, text):
    [trial] = (
        read_trials(saved(text), "free_association").select(["participant", "cue", "parsed", "details"]).to_pylist()
    )
    assert trial == {"participant": "007", "cue": "dog", "parsed": ["cat", "bone"], "details": [("rt", "512")]}


def test_a_summary_column_is_no_participant(saved):
    with pytest.raises(SemlakeError, match="`mean` would count as a participant"):
        read_ratings(saved("word1,word2,p1,p2,Mean\ndog,cat,1,3,2\n"), wide=True)


def test_an_odd_one_must_be_of_its_triplet(saved):
    with pytest.raises(SemlakeError, match="Give the word itself"):
        read_triplets(saved("word1,word2,word3,odd\ndog,cat,sun,3\n"))


@pytest.mark.parametrize("header", ["participant,cue,position,response", "run,input,position,association"])
def test_a_cue_in_two_letter_cases_is_one_trial_unless_both_have_a_position(saved, header):
    trials = read_trials(
        saved(f"{header}\n1,DOG,1,cat\n1,dog,2,bone\n1,Essen,1,Brot\n1,essen,1,satt\n"), "free_association"
    )
    assert trials["parsed"].to_pylist() == [["cat", "bone"], ["Brot"], ["satt"]]


def test_a_key_or_a_button_gives_no_association(saved):
    rows = "html-button-response,1,Do you consent?,0\nsurvey-text,1,dog,cat\nhtml-keyboard-response,1,Thanks!,j\n"
    trials = read_trials(saved(f"trial_type,subject,stimulus,response\n{rows}"), "free_association")
    assert (trials["cue"].to_pylist(), tally_of(trials).without_answer) == (["dog"], 2)


def test_another_question_on_the_page_is_not_taken_for_an_association(saved):
    with pytest.raises(SemlakeError, match=r"line 2.*questions `word`, `confidence`"):
        read_trials(
            saved('subject,cue,response\n1,dog,"{""word"":""cat"",""confidence"":""5""}"\n'), "free_association"
        )
    numbered = saved('subject,cue,response\n1,dog,"{""first"":""cat"",""second"":""bone""}"\n')
    assert read_trials(numbered, "free_association")["parsed"].to_pylist() == [["cat", "bone"]]
