"""What a training tells its caller, on the way and at the end."""

from dataclasses import dataclass
from pathlib import Path

from surefit.scoring import Score


@dataclass(frozen=True)
class Progress:
    stage: str
    """What is being done, in words."""
    done: int = 0
    total: int = 0
    """Steps or rows; 0 where a stage has none to count."""
    loss: float | None = None


@dataclass(frozen=True)
class Training:
    folder: Path
    rows: int
    """How many were trained on."""
    left_out: tuple[str, ...]
    """For each row that could not be used, why."""
    before: Score | None
    """The base model's first answers on the held-out rows, shown the schema and no examples. An encoder has none."""
    after: Score
    """On the held-out rows. An encoder is scored late in its training, and then learns them too."""

    @property
    def model(self) -> str:
        """The name to give an extractor."""
        return f"local:{self.folder}"

    def __str__(self) -> str:
        which = "others that were held out" if self.before else "of them, held out until late in the training"
        lines = [f"Trained on {self.rows:,} rows. On {self.after.rows:,} {which}:"]
        for name, score in [("before", self.before), ("after", self.after)] if self.before else [("", self.after)]:
            fields, rows = score.accuracy or 0, score.perfect_rows / score.rows
            lines.append(f"  {name:<{7 * bool(name)}}{fields:>7.1%} of fields right, {rows:>6.1%} of rows wholly right")
        return "\n".join(lines)
