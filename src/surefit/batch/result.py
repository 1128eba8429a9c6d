"""A run's results, read from its ledger as they are asked for."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from typing import Any, Generic, TypeVar

from surefit import tables
from surefit.base.errors import SurefitError
from surefit.base.jsontext import Json, dumps
from surefit.base.wording import plural
from surefit.batch.recorder import Tally
from surefit.contract import Contract
from surefit.exchange.outcome import Outcome, Status
from surefit.ledger import Entry, Ledger, Run
from surefit.report import Report, report
from surefit.scoring import Score, score_run

T = TypeVar("T")


class FullerTableError(SurefitError):
    """A run that fell short would have replaced a table with more rows."""


class Batch(Generic[T]):
    """Iterating gives one `Outcome` for each row, in input order."""

    def __init__(
        self, contract: Contract[T], ledger: Ledger, run: Run, tally: Tally, expected: str | None = None
    ) -> None:
        self.contract, self.ledger, self.run, self.tally = contract, ledger, run, tally
        self._expected = expected
        self.stopped = ""
        """Why rows are pending, if any are."""
        self.is_sample = False
        """Whether a limit left some of the input out."""
        self.reply_column: str | None = None

    def __len__(self) -> int:
        return self.run.total

    def __iter__(self) -> Iterator[Outcome[T]]:
        if self.pending:  # skipping them would pair later outcomes with the wrong rows
            raise SurefitError(f"{self.pending:,} rows are pending ({self.stopped}). Use .items() for the others.")
        return (outcome for _, outcome in self.items())

    def __repr__(self) -> str:
        counts = [f"{status}={self.tally.statuses[status]}" for status in Status]
        return f"Batch({', '.join(counts)}, pending={self.pending})"

    @property
    def pending(self) -> int:
        return self.tally.pending

    def items(self) -> Iterator[tuple[Json, Outcome[T]]]:
        """The id and outcome of each row that is not pending."""
        for entry in self.ledger.entries(self.run.id):
            if entry.status:
                yield entry.id, entry.outcome(self.contract, self.ledger.attempts_of(entry))

    @property
    def failures(self) -> list[tables.FailureRow]:
        """The rows that fell back, each with its `id`, `reason`, `problems`, raw `replies` and input `cells`."""
        return list(self._failures())

    def to_frame(self, *, explode: str | None = None, include_secrets: bool = False) -> Any:
        """The rows that have a value, as a pandas frame with the contract's types."""
        layout = self._layout(explode, include_secrets)
        return tables.to_frame(layout, self._results(layout))

    def report(self) -> Report:
        return report(self.ledger, self.run.id)

    @cached_property
    def score(self) -> Score | None:
        """Field accuracy, where the batch was given a column of `expected` values."""
        if self._expected is None:
            return None
        return score_run(self.ledger, self.run.id, self._expected, self.contract)

    def write(
        self, path: str | PathLike[str], *, explode: str | None = None, include_secrets: bool = False
    ) -> tuple[tables.Written, tables.Written]:
        """Write the rows that have a value to `path`, and the failures beside it, in the extension's format.

        `explode` names a list, and gives each of its items a row. Secret and excluded fields are left out unless
        `include_secrets`.
        """
        tables.check_output(path, [self.run.source or None, self.ledger.path])
        valued = self.tally.valued if self.tally.answered else 0  # a table of defaults alone holds nothing
        if (self.pending or self.is_sample or not valued) and (held := tables.count_results(path)) > valued:
            raise FullerTableError(
                f"{path} was left as it is: it holds {plural(held, 'row')}, and this run has only {valued:,} with a "
                "value. To write those, name another file."
            )
        layout = self._layout(explode, include_secrets)
        return tables.write_output(path, layout, self._results(layout), self._failures(layout))

    def _layout(self, explode: str | None, include_secrets: bool) -> tables.Layout:
        return tables.Layout.of(self.contract, self.run.columns, explode, include_secrets)

    def _results(self, layout: tables.Layout) -> Iterator[tables.ResultRow]:
        for entry in self.ledger.entries(self.run.id):
            if entry.has_value:
                cells = self._cells(entry, layout)
                yield tables.ResultRow(entry.id, str(entry.status), entry.value, cells, entry.spans, entry.confidence)

    def _failures(self, layout: tables.Layout | None = None) -> Iterator[tables.FailureRow]:
        for entry in self.ledger.entries(self.run.id, Status.FALLBACK):
            replies = [attempt.reply.raw for attempt in self.ledger.attempts_of(entry) if attempt.problems]
            yield tables.FailureRow(entry.id, str(entry.reason), entry.problems, replies, self._cells(entry, layout))

    def _cells(self, entry: Entry, layout: tables.Layout | None) -> dict[str, Json]:
        """Where secrets are left out, so is a reply that came with the row. With no model, that is its input."""
        if not (layout and layout.secrets.fields):
            return entry.cells
        inputs = () if self.run.job.models else (entry.input,)
        return {
            name: None if name == self.reply_column or cell in inputs or dumps(cell) in inputs else cell
            for name, cell in entry.cells.items()
        }
