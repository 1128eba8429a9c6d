"""A run's results, read from its ledger as they are asked for."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, Generic, TypeVar

from surefit import tables
from surefit.base.errors import SurefitError
from surefit.base.jsontext import Json
from surefit.batch.recorder import Tally
from surefit.batch.settling import rebuild
from surefit.contract import Contract
from surefit.exchange.outcome import Outcome, Status
from surefit.ledger import Entry, Ledger, Run
from surefit.report import Report, report
from surefit.scoring import Score, score_column

T = TypeVar("T")


class Batch(Generic[T]):
    """Iterating gives one `Outcome` for each row, in input order."""

    def __init__(
        self, contract: Contract[T], ledger: Ledger, run: Run, tally: Tally, expected: str | None = None
    ) -> None:
        self.contract, self.ledger, self.run, self.tally = contract, ledger, run, tally
        self._expected = expected
        self.stopped = ""
        """Why rows are pending, if any are."""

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
                yield entry.id, self._outcome(entry, entry.status)

    @property
    def failures(self) -> list[tables.Failure]:
        """The rows that fell back, each with its `id`, `reason`, `problems`, raw `replies` and input `cells`."""
        return list(self._failures())

    def to_frame(self) -> Any:
        """The rows that have a value, as a pandas frame with the contract's types."""
        return tables.to_frame(self._layout(), self._results())

    def report(self) -> Report:
        return report(self.ledger, self.run.id)

    @property
    def score(self) -> Score | None:
        """Field accuracy, where the batch was given a column of `expected` values."""
        if self._expected is None:
            return None
        return score_column(self.ledger.entries(self.run.id), self._expected, self.contract)

    def write(self, path: str | PathLike[str]) -> tuple[tables.Written, tables.Written]:
        """Write the rows that have a value to `path`, and the failures beside it, in the extension's format."""
        tables.check_output(path, [self.run.source or None, self.ledger.path])
        results = tables.write_results(path, self._layout(), self._results())
        return results, tables.write_failures(tables.failures_path(path), self._failures())

    def _layout(self) -> tables.Layout:
        return tables.Layout(self.contract.outline, self.run.columns)

    def _results(self) -> Iterator[tables.Result]:
        for entry in self.ledger.entries(self.run.id):
            if entry.has_value:
                yield tables.Result(entry.id, str(entry.status), entry.value, entry.cells)

    def _failures(self) -> Iterator[tables.Failure]:
        for entry in self.ledger.entries(self.run.id, Status.FALLBACK):
            attempts = self.ledger.attempts(entry.call, entry.attempt_count)
            replies = [attempt.reply.raw for attempt in attempts if attempt.problems]
            yield tables.Failure(entry.id, str(entry.reason), entry.problems, replies, entry.cells)

    def _outcome(self, entry: Entry, status: Status) -> Outcome[T]:
        attempts = self.ledger.attempts(entry.call, entry.attempt_count)
        if not entry.has_value:
            return Outcome(status, reason=entry.reason, problems=entry.problems, attempts=attempts)
        value = rebuild(self.contract, entry.data)
        return Outcome(status, value, entry.data, entry.reason, entry.problems, attempts, entry.spans)
