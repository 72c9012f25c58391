"""How the match with the states changes over training."""

from semlake.analysis.report.readings import largest_change
from semlake.analysis.report.topics import Lines, Topic
from semlake.analysis.report.topics.alignment import MATCH
from semlake.analysis.steps.rsa import Rsa

TOPIC = Topic(
    "Over training",
    "Does the match with the hidden states change as a model is trained? Models of one family that have a training "
    "step are taken as checkpoints of one run.",
    steps=(Rsa,),
    place=120,
)
TOPIC.show(
    "rsa-by-step",
    "RSA by training step",
    "Means over layers, with 95% intervals. Models that share a step are drawn as separate runs.",
    """
            with checkpoints as (
                select model, family, step,
                    row_number() over (partition by family, step order by model) as run
                from models where study = $study and step is not null
                qualify count(distinct step) over (partition by family) > 1
            )
            select if(run = 1, family, family || ', run ' || run) as family,
                strategy, reference, condition, step, model, r, r_low, r_high, n_words, reason
            from rsa_means join checkpoints using (model)
            where study = $study
            order by all
            """,
    largest_change(
        "step", "reference+condition+family+strategy", "from {start_r} at step {start} to {r} at step {step}"
    ),
    Lines(
        "r",
        "mean RSA (r)",
        "reference",
        "condition",
        x="step",
        x_label="training step",
        blocks="family",
        panels="strategy",
    ),
    evidence=MATCH,
)
