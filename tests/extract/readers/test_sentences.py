import random
import sys

import pytest

from semlake.extract.readers.files import InputFile
from semlake.extract.readers.prose import split_sentences
from semlake.extract.readers.sentences import corpus_dataset, corpus_files, find_sentences
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import SENTENCES


@pytest.mark.parametrize(
    ("word", "marked"),
    [
        ("art", "Start with [art], said the artist"),
        ("art", "Art is [art] is art"),
        ("art", "İİ ß [ART] is Art"),
        ("don", "I don't or don’t"),
        ("ray", "An x-ray of a ray-gun"),
        ("x-ray", "An [X-ray] of it"),
        ("dog", "The '[dog]'--yes"),
        ("ice cream", "Nice cream, ice creams, [ice cream]"),
        ("café", "Cafés and a [CAFÉ]"),
        ("caf", "A café"),
        ("Maße", "Die Masse, die MASSE und die [MAẞE]"),
        ("Masse", "Die Maße"),
        ("ışık", "Ne işik, ne [Işık]"),
        ("inek", "Bir [İnek]"),
        ("οδός", "Η [ΟΔΌΣ]"),
        ("कम", "कमी और [कम]"),
        ("<script>", "Use [<script>] here"),
        ("=1+1", "Not =1+12 but [=1+1]."),
        ("++", "Not c++ but [++] alone"),
    ],
)
def test_whole_words(word, marked):
    sentence = marked.replace("[", "").replace("]", "")
    table = find_sentences([sentence], [word], min_words=1)
    assert table.schema == SENTENCES
    expected = [(marked.index("["), marked.index("]") - 1)] if "[" in marked else []
    assert [(row["char_start"], row["char_end"]) for row in table.to_pylist()] == expected


def test_sentences_end_where_a_reader_ends_them():
    sentences = ["Dr. J. Doe paid 3.50, e.g. in cash.", "“Why?” she asked.", "“Go!”", "Élan won", "End."]
    assert list(split_sentences(" ".join(sentences[:4]) + "\n\n" + sentences[4])) == sentences


def test_spans_count_in_the_normalized_sentence():
    (row,) = find_sentences(["Le cafe\u0301 est un bon lieu"], ["lieu"]).to_pylist()
    assert row == {"word": "lieu", "sentence": "Le café est un bon lieu", "char_start": 19, "char_end": 23}


def test_one_pass_matches_a_plain_search_and_stops_when_full():
    rng, words, steps = random.Random(0), ["a", "ab", "b", "c"], []
    corpus = [" ".join(rng.choices([*words, "abc"], k=rng.randint(1, 4))) for _ in range(500)]
    documents = iter(corpus)
    table = find_sentences(documents, words, per_word=20, min_words=2, max_words=3, progress=steps.append)
    usable = [sentence for sentence in dict.fromkeys(corpus) if 2 <= len(sentence.split()) <= 3]
    expected = [(word, s) for word in words for s in [s for s in usable if word in s.split()][:20]]
    assert [(row["word"], row["sentence"]) for row in table.to_pylist()] == expected
    assert sum(steps) == 80
    assert list(documents) == corpus[max(corpus.index(sentence) for _, sentence in expected) + 1 :]


def test_max_documents():
    table = find_sentences(["a b", "a c", "a d"], ["a"], min_words=1, max_documents=2)
    assert table["sentence"].to_pylist() == ["a b", "a c"]


def test_corpus_files(save, tmp_path):
    paths = [save("\ufeffone\r\n\nnull\n", "a.txt"), save('{"text": "two\\nlines"}\n', "b.json.gz")]
    assert list(corpus_files(paths)) == ["one", "null", "two\nlines"]
    with pytest.raises(SemlakeError, match="is empty"):
        corpus_files([save("", "empty.txt")])
    with pytest.raises(SemlakeError, match="does not exist"):
        corpus_files([*paths, tmp_path / "c.txt"])
    with pytest.raises(SemlakeError, match="row 1 has no field `text`"):
        list(corpus_files([save('{"body": "a"}\n', "c.jsonl")]))


def test_corpus_dataset(save, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    (folder := tmp_path / "corpus").mkdir()
    save('{"body": "one"}\n{"body": "two"}\n', "corpus/train.jsonl")
    assert list(corpus_dataset(str(folder), field="body")) == ["one", "two"]
    with pytest.raises(SemlakeError, match="no field `text`"):
        list(corpus_dataset(str(folder)))
    with pytest.raises(SemlakeError, match="cannot be read"):
        list(corpus_dataset(str(folder), split="test"))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(SemlakeError, match=r"semlake\[datasets\]"):
        list(corpus_dataset(str(tmp_path)))


def test_a_corpus_with_two_columns_of_text_needs_a_choice(save):
    path = save("Hello, you.\tHallo!\nThe poison is here.\tDas Gift ist hier.\n", "a.txt")
    with pytest.raises(SemlakeError, match=r"by line 2 its columns 1 and 2 both hold text.*columns = \["):
        list(corpus_files([path]))
    assert list(corpus_files([InputFile(path, columns=["text", ""])])) == ["Hello, you.", "The poison is here."]
    for content, name in [("sentence,document\na,b\n", "b.csv"), ('{"sentence": "a", "document": "b"}', "b.jsonl")]:
        with pytest.raises(SemlakeError, match="`sentence`, `document`"):
            list(corpus_files([save(content, name)]))
        assert list(corpus_files([save(content, name)], "document")) == ["b"]


def test_a_field_that_is_named_is_never_replaced_by_another(save):
    with pytest.raises(SemlakeError, match="no column `english`"):
        list(corpus_files([save("text,englisch\nGift,poison\n")], "english"))
