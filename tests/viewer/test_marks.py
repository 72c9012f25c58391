"""The words that were read are found again in the answer."""

import pytest

from semlake.viewer.marks import MOST_WORDS, marked


def read(*responses, is_usable=True, repair=None):
    return [{"response": each, "is_usable": is_usable, "repair": repair} for each in responses]


@pytest.mark.parametrize(
    ("shown", "words"),
    [
        ("[dog], [cat]", "dog,cat"),
        ("A dog is an animal, as a cat is. Answer: [Dog], [cat]", "dog,cat"),
        ("[dog], [cat], because a dog chases a cat", "dog,cat"),
        ("Of dog, cat and cow, the odd one is: **[cow]**", "cow"),
        ("From dog, cat, cow:\n[dog], [cat]", "dog,cat"),
        ("[yes], I would say yes", "yes"),
        ("carpet, scar, [car], car2", "car"),
        ("[ice  cream], [ice]", "ice cream,ice"),
        ("[dog], [dog], [cat]", "dog,dog,cat"),
        ("答案是[热狗]和[狗]、3[猫]", "热狗,狗,猫"),
        ("我选[dog]和[cat]", "dog,cat"),
        ("[ÄPFEL], [Собака]", "äpfel,собака"),
        ("[dog], co1our, [cat]", "dog,colour,cat"),
        ("dogs, [cat]", "dog,cat"),
        ("[<script>], a[.*], [$x]", "<script>,.*,$x"),
        ("nothing that was read", "dog, "),
        ("[dog], [cat]" + ", dog, cat" * 100, "dog,cat"),
        ("dog " * 100 + "[dog], [cat]", "dog,cat"),
    ],
    ids=lambda each: each[:40],
)
def test_words_are_marked_where_the_answer_gives_them(shown, words):
    pieces = marked(shown.replace("[", "").replace("]", ""), read(*words.split(",")))
    assert "".join(f"[{piece.text}]" if piece.kind else piece.text for piece in pieces) == shown


def test_each_word_has_its_verdict():
    words = read("dog") + read("cat", repair="separator") + read("cow", is_usable=False)
    assert [piece.kind for piece in marked("dog cat cow", words)] == ["usable", "", "repaired", "", "rejected"]


def test_no_answer_has_no_pieces():
    assert marked(None, read("dog")) == marked("", read(None)) == []


@pytest.mark.parametrize("words", [[f"w{n}" for n in range(100_000)], ["a"] * 100_000], ids=["distinct", "a loop"])
def test_a_huge_answer_stays_whole_and_only_its_first_words_are_marked(words):
    pieces = marked(answer := ", ".join(words), read(*words))
    assert "".join(piece.text for piece in pieces) == answer
    assert [piece.text for piece in pieces if piece.kind] == words[:MOST_WORDS] and pieces[0].kind
