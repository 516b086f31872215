"""What a user should know of a newly trained model, in words."""

from aamkit.core.labels import Labels
from aamkit.model import Model

SUSPECTS_SHOWN = 10


def describe_training(model: Model, labels: Labels) -> str:
    """A few lines on what a model looks for, its held-out error, the range of its labels, and those that look wrong.

    Args:
        model: What `train` gave,
        labels: and what it was given.

    Example:
        >>> "Held-out error" in aamkit.describe_training(model, labels)
        True
    """
    summary, choice = model.summary, model.choice
    turn = "any way" if model.rotation >= 180 else f"up to {model.rotation:.0f} degrees either way"
    lines = [
        f"Learned {len(model.names)} landmarks from {summary.examples:,} object{'s' * (summary.examples != 1)}.",
        f"It looks for objects turned {turn}{', and for their mirror images' if model.mirror else ''}.",
    ]
    if choice.agreed:
        lines.append(f"Where an image has several, it takes {choice}.")
    elif choice.contested:
        lines.append(
            f"An unlabelled object is as good in {choice.contested} of the images searched, and the labels show no "
            "rule for choosing: give `aamkit fit` --pick or --all."
        )
    if summary.error is not None and summary.relative_error is not None:
        lines.append(f"Held-out error: {summary.error:.2f} pixels, {summary.relative_error:.1%} of the object's size.")
    if summary.held_out and (covered := summary.coverage):
        lines.append(
            f"That holds for objects like the labelled ones, whose angles span {covered.degrees:.0f} degrees and "
            f"whose sizes run from {covered.smallest:,.0f} to {covered.largest:,.0f} pixels."
        )
        if covered.near_duplicates >= summary.examples / 4:
            lines.append(
                f"{covered.near_duplicates:,} of them are near-duplicates, which teach little: other poses and "
                "recordings will be fitted less well until some are labelled."
            )
    if summary.suspects:
        lines.append("Labels that look wrong:")
    lines += [f"  {labels.titles[s.index]}: {s.explain(model.names)}" for s in summary.suspects[:SUSPECTS_SHOWN]]
    if (more := len(summary.suspects) - SUSPECTS_SHOWN) > 0:
        lines.append(f"  and {more} more, which are in model.summary.suspects")
    return "\n".join(lines)
