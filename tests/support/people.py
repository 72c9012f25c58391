"""Made-up participants in every kind of file that can hold people."""

import csv
import random

WORDS = "dog cat horse cow sheep goat apple bread cheese milk hammer carpet".split()
LEAVES, STAY = "withdrew-5f3a", ["p-one", "x-two", "z-three"]
MAIL = "someone@example.org"


def save(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def rows(kind, person):
    rng = random.Random(person + kind)
    if kind == "trials":
        return [[person, cue, *rng.sample(WORDS, 3), MAIL * (person == LEAVES)] for cue in WORDS]
    if kind == "triplets":
        return [[person, *(three := rng.sample(WORDS, 3)), three[0]] for _ in range(8)]
    if kind == "ratings":
        return [[person, one, other, rng.randint(1, 7)] for one, other in zip(WORDS, WORDS[3:], strict=False)]
    return [[person, word, rng.randint(1, 7) if kind == "properties" else rng.choice(WORDS)] for word in WORDS]


FILES = {
    "trials": ("participant,cue,R1,R2,R3,mail", "--model", "people", "--paradigm", "free_association"),
    "triplets": ("participant,word1,word2,word3,odd", "--name", "people"),
    "ratings": ("participant,word1,word2,rating", "--name", "rated"),
    "properties": ("participant,word,size", "--name", "sizes"),
    "norms": ("participant,cue,response", "--name", "norms"),
}


def import_people(run, folder, people, study="s", kinds=FILES):
    """Imports one file of each kind with these people."""
    for kind in kinds:
        header, *options = FILES[kind]
        path = save(folder / f"{kind}.csv", header, [row for person in people for row in rows(kind, person)])
        run("import", kind, path, "--study", study, *options)
