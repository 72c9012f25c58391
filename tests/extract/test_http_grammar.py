from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semlake.extract.backends.grammar import choice_grammar, obeys
from semlake.extract.backends.protocol import Answer, Choice
from semlake.lake.errors import SemlakeError
from support.servers import sentences

WORDS = st.text('ab", \\|é\n', min_size=1, max_size=3).filter(lambda word: word == word.strip())


@st.composite
def choices(draw):
    options = draw(st.lists(WORDS, min_size=1, max_size=4, unique=True))
    picks = draw(st.integers(1, len(options)))
    return Choice(tuple(options), picks, draw(st.sampled_from(["", " ", "output: "])))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(choices())
def test_exactly_the_permutations_are_allowed(choice):
    allowed = [choice.lead + ", ".join(picks) for picks in permutations(choice.options, choice.picks)]
    assert sorted(sentences(choice_grammar(choice))) == sorted(allowed)
    for text in allowed:
        assert obeys(Answer(text, None, "stop"), choice)
        assert all(obeys(Answer(text[:end], None, "length"), choice) for end in range(len(text) + 1))


@pytest.mark.parametrize(
    ("text", "finish_reason"),
    [
        ("so: cat, cat", "stop"),
        ("so: cat", "stop"),
        ("so: cat, do", "stop"),
        ("cat, dog", "stop"),
        ("so: cat, dog.", "stop"),
        ("so: cat, dog, cats", "stop"),
        ("so: dog, d", "length"),
        ("so: x", "length"),
    ],
)
def test_other_answers_do_not_obey(text, finish_reason):
    assert not obeys(Answer(text, None, finish_reason), Choice(("cat", "cats", "dog"), 2, "so: "))


def test_too_few_options_are_all_picked():
    choice = Choice(("cat", "cat"), 2, "")
    assert sentences(choice_grammar(choice)) == ["cat"]
    assert obeys(Answer("cat", None, "stop"), choice)


def test_too_large_a_grammar_is_refused():
    with pytest.raises(SemlakeError, match="too large"):
        choice_grammar(Choice(tuple(map(str, range(40))), 8, ""))
