"""Two findings under their earlier names."""

from semlake.analysis.report.finding import tell
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics import answers
from semlake.analysis.report.topics import drift as topic


def drift(source: Source) -> list[str]:
    return tell(source, topic.drift).sentences


def quality(source: Source) -> list[str]:
    return tell(source, answers.quality).sentences
