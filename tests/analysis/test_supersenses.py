import shutil

import nltk
import pytest

from semlake.analysis.inputs import supersenses
from semlake.analysis.inputs.supersenses import find_supersenses
from semlake.lake.errors import SemlakeError

# Each lemma's lexicographer files, in the order of its senses.
MINIATURE = {"dog": [5, 18], "ice_cream": [13], "mouse": [5, 6], "paris": [15]}
EXPECTED = {"dogs": "noun.animal", "mice": "noun.animal", "ice cream": "noun.food", "Paris": "noun.location"}
WORDS = [*EXPECTED, "quickly", "<script>"]


@pytest.fixture
def wordnet(tmp_path):
    folder = tmp_path / "corpora" / "wordnet"
    folder.mkdir(parents=True)
    data = index = ""
    for lemma, files in MINIATURE.items():
        offsets = []
        for file in reversed(files):
            offsets.insert(0, f"{len(data):08}")
            data += f"{offsets[0]} {file:02} n 01 {lemma} 0 000 | a gloss\n"
        index += f"{lemma} n {len(files)} 0 {len(files)} 0 {' '.join(offsets)}\n"
    for name, content in {"data.noun": data, "index.noun": index, "noun.exc": "mice mouse\n"}.items():
        (folder / name).write_bytes(content.encode())
    return folder


def test_the_first_noun_sense_counts(wordnet):
    before = list(nltk.data.path)
    assert find_supersenses(WORDS, wordnet) == EXPECTED
    assert nltk.data.path == before


@pytest.mark.parametrize("is_zipped", [False, True])
def test_nltk_data_is_searched(wordnet, tmp_path, monkeypatch, is_zipped):
    if is_zipped:
        shutil.make_archive(wordnet, "zip", wordnet.parent, "wordnet")
        shutil.rmtree(wordnet)
    monkeypatch.setattr(supersenses, "DEBIAN_FOLDER", tmp_path / "absent")
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    assert find_supersenses(WORDS) == EXPECTED


def test_without_wordnet_the_message_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setattr(supersenses, "DEBIAN_FOLDER", tmp_path)
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    for folder in (None, tmp_path):
        with pytest.raises(SemlakeError, match="apt install wordnet-base"):
            find_supersenses(WORDS, folder)


@pytest.mark.skipif(not (supersenses.DEBIAN_FOLDER / "data.noun").exists(), reason="needs wordnet-base")
def test_the_real_wordnet():
    ends = {"entity": "noun.Tops", "century": "noun.time"}
    assert find_supersenses([*WORDS, *ends]) == EXPECTED | ends
