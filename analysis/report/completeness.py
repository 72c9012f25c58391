"""What the study's plan still lacks."""

from semlake.analysis.report.rows import Source
from semlake.analysis.report.wording import describe, listing
from semlake.analysis.steps import result_schemas


def missing_parts(source: Source) -> list[str]:
    """The list is empty only if the plan is complete and so was the data behind every result."""
    plan = source.rows("select * from completeness where study = $study order by all")
    gaps = [
        f"{describe(row, plan, 'part+condition')}{f' of {model}' if (model := row['model']) else ''} "
        f"has {row['done']:,} of {row['planned']:,}"
        for row in plan
        if not row["is_complete"]
    ]
    if gaps:
        return gaps
    stale = source.rows(
        " union ".join(
            f"select '{name}' as name from {name} where study = $study and not is_complete" for name in result_schemas()
        )
        + " order by name"
    )
    if stale:
        tables = listing([row["name"] for row in stale])
        return [f"{tables} came from part of the data, so run `semlake analyze` again"]
    return []


def warning(missing: list[str]) -> str:
    more = f"; and {len(missing) - 3} more" if len(missing) > 3 else ""
    return f"These results are from incomplete data: {'; '.join(missing[:3])}{more}."
