"""The built-in prompts."""

from semlake.extract.stimuli.templates import fill

_CHOICE_RULES = """\
Requirements:
- Name exactly {n} words, and no others.
- Copy each of them from the candidate list, spelled as it stands there.
- Never name the input word itself, and never name a word twice.
- Reply on one line, in this format: output: first, second
- Leave out all reasons, comments and other text.
"""
# Without this line, or with `cue word:` as the label, small models mostly echo the item.
_CHOICE_REMINDER = "Begin your reply with output: and name {n} candidates."
_CHOICE_ITEM = "input: {cue}\ncandidates: {candidates}\noutput: "
_CHOICE_TASK = "From the candidate words, choose the {n} that are most closely related in meaning to the input word.\n"
_CHOICE_EXAMPLES = """\
options: pencil, thunder, nurse, ladder, hospital, candle | word: doctor | closest: nurse, hospital
options: moon, wallet, carpet, pillow, sky, ticket | word: star | closest: sky, moon
options: mirror, throne, puddle, crown, stamp, barrel | word: king | closest: crown, throne
options: teacher, anchor, smoke, button, marble, lesson | word: school | closest: teacher, lesson
"""
_CHOICE_LINE = "options: {candidates} | word: {cue} | closest:"

FORCED_CHOICE = {
    "chat": f"""\
Below you will find one input word and a list of candidate words.
{_CHOICE_TASK}
{_CHOICE_RULES}
A solved example:
input: doctor
candidates: pencil, thunder, nurse, ladder, orchard, candle, marble, wallet, hospital, ribbon, \
tunnel, anchor, pillow, ticket, barrel, stamp
output: nurse, hospital

Now do the same for this input word. {_CHOICE_REMINDER}

{_CHOICE_ITEM}""",
    # With the cue before the candidates, small models choose at chance.
    "few_shot": _CHOICE_EXAMPLES + _CHOICE_LINE,
}
CORRECTIVE = {
    "chat": f"""\
Your previous reply broke the rules, so please try once more.
{_CHOICE_TASK}
{_CHOICE_RULES}
This was your previous reply:
{{answer}}

{_CHOICE_REMINDER}

{_CHOICE_ITEM}""",
    "few_shot": _CHOICE_EXAMPLES + "(Only options count. This was wrong: {answer})\n" + _CHOICE_LINE,
}
FREE_ASSOCIATION = {
    "chat": """\
This is a word association task. Below you will find one input word.
Give the first {n} words that the input word brings to mind, with the strongest association first.

Requirements:
- Name exactly {n} associations, all different from one another.
- Each association is a single word, not a phrase or a sentence.
- Never name the input word itself.
- Reply on one line, in this format: output: first, second, third, fourth, fifth.
- Leave out all reasons, comments and other text.

A solved example:
input: doctor
output: nurse, hospital, medicine, patient, illness.

Now do the same for this input word. Begin your reply with output: and name {n} words.

input: {cue}
output: """,
    "few_shot": """\
doctor: nurse, hospital, medicine, patient, illness
star: sky, night, moon, bright, planet
king: queen, crown, throne, castle, royal
school: teacher, lesson, student, class, homework
{cue}:""",
}
SCORED_CHOICE = "Pairs of closely related words: doctor and nurse, star and moon, king and queen, {cue} and"

MEANING_FRAME = "What is the meaning of the word {word}?"
BERT_FRAME = "This is a {word}"
FIXED_CANDIDATES = "pencil, thunder, ladder, candle, marble, wallet"
"""These stand in for the candidates in `task_fc`, where a prompt shows them before the cue."""


def frame_ending_at_cue(template: str, n_asked: int) -> str:
    up_to_cue = template.rpartition("{cue}")[0] + "{cue}"
    return fill(up_to_cue, cue="{word}", candidates=FIXED_CANDIDATES, n=n_asked)
