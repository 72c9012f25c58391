"""The errors whose message is written for the user."""

from pathlib import Path


class SemlakeError(Exception):
    """Bad input or a refused request. The message names the cause and the way forward."""


class DamagedFileError(SemlakeError):
    """A file of the lake is missing or does not match its checksum."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}. Run `semlake verify --repair`, then repeat the command."
