"""Which date a model with `{date}` in its label is asked for."""

import os
from datetime import UTC, date, datetime

from semlake.flows.runtime.progress import say
from semlake.flows.study.settings.models import DATE, ModelSettings
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError

MOST_DAYS_TO_FINISH = 1
"""Later than that, new answers would stand under a date that is not theirs."""


def dated(model: ModelSettings, held: Contents) -> ModelSettings:
    """Returns today's member of its family, or yesterday's if that one is unfinished."""
    if DATE not in model.label:
        return model
    day = today()
    unfinished = {row["model"] for row in held.completeness if not row["is_complete"]}
    for label, member in held.description.models.items():
        is_open = member.written_label == model.label and label in unfinished
        if is_open and member.date and 0 < (day - date.fromisoformat(member.date)).days <= MOST_DAYS_TO_FINISH:
            say(f"{label} is unfinished, so this run goes on with it. The next run asks for its own date.")
            return model.on(member.date)
    return model.on(day.isoformat())


def today() -> date:
    try:
        return date.fromisoformat(text) if (text := os.environ.get("SEMLAKE_DATE")) else datetime.now(UTC).date()
    except ValueError:
        raise SemlakeError(f"$SEMLAKE_DATE is {text!r}. Write it as year, month and day, such as 2027-01-31.") from None
