"""The regression file. Every released format must go on opening: add to it, and never change what a key means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from surefit.base.errors import ContractError, InputError
from surefit.base.jsontext import Json, decoder, dumps, sha256, show, show_path
from surefit.base.problems import Problem, Reason
from surefit.decide.inputs import File, Input, input_of, source_of
from surefit.documents import Document
from surefit.documents.reader import InLedger, as_input
from surefit.exchange import Image, Mode, Reply, Stop, Token, ToolCall
from surefit.exchange.outcome import Attempt, Example, Outcome, Question, Status, ToolUse
from surefit.job import JobSpec
from surefit.ledger import Ledger
from surefit.scoring import NO_VALUE
from surefit.tables import read_text, write_table

DEFAULT_FILE = Path("regression.jsonl")
FORMAT = 2
"""A set that needs nothing of it is still written as format 1."""

_decode = decoder(object_pairs_hook=None).decode
_FORMAT_KEY = "surefit_regression_set"
_READABLE = (None, Reason.SCHEMA, Reason.CHECK, Reason.UNGROUNDED, Reason.ABSTAINED, Reason.MAX_STEPS, Reason.UNCERTAIN)


class StoredReply(BaseModel):
    """As much of an attempt as judging it again needs, and nothing that differs from day to day."""

    mode: Mode
    rank: Annotated[int, Field(ge=0)] = 0
    part: str = ""
    """The question that it answers, as text."""
    stop: Stop = Stop.COMPLETE
    invalid: bool = False
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tokens: tuple[Token, ...] = ()
    data: Json = None
    scores: dict[str, float] = {}
    uses: tuple[ToolUse, ...] = ()
    problems: tuple[Problem, ...] = ()
    """Only of an agent's step, which cannot be judged again without its tools."""
    examples: tuple[Example, ...] = ()

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        parts = {name: getattr(attempt if hasattr(attempt, name) else attempt.reply, name) for name in cls.model_fields}
        parts["tool_calls"] = tuple(map(_without_id, attempt.reply.tool_calls))
        parts["uses"] = tuple(replace(use, call=_without_id(use.call)) for use in attempt.uses)
        parts["problems"] = attempt.problems if attempt.uses else ()
        return cls(**parts | {"data": attempt.reply.data})

    def attempt(self, number: int) -> Attempt:
        reply = Reply(self.text, self.stop, self.tool_calls, invalid=self.invalid, tokens=self.tokens)
        reply = replace(reply, data=self.data, scores=self.scores)
        own: dict[str, Any] = {"uses": self.uses, "question": Question.parse(self.part), "examples": self.examples}
        return Attempt("", self.mode, 0, reply, rank=self.rank, problems=self.problems, number=number, **own)


class CaseResult(BaseModel):
    """How a case ended."""

    status: Literal["first_pass", "rescued", "fallback"]
    parsed: bool
    """Whether the first reply could be read as JSON."""
    reason: Reason | None = None
    value: Json = None

    @classmethod
    def of(cls, outcome: Outcome[Any]) -> Self:
        replies = (each for each in outcome.attempts if each.reply.stop.is_about_input)
        first = next((each for each in replies if each.problems or not each.uses), None)
        parsed = first is not None and first.reason in _READABLE
        if outcome.status is Status.FALLBACK:
            return cls(status="fallback", parsed=parsed, reason=outcome.reason)
        return cls(status=outcome.status.value, parsed=parsed, value=outcome.data)  # type: ignore[arg-type]


class StoredDocument(BaseModel):
    """A file as it was read for the stored replies, so that judging them needs neither the file nor OCR."""

    text: str
    pages: tuple[int, ...] = ()
    scans: tuple[int, ...] = ()


class Case(BaseModel):
    """One input. Keys that a user adds, such as a note, are kept."""

    model_config = ConfigDict(extra="allow")

    id: Json = None
    text: Json
    """Text, chat messages, or a file's hash and its path from the set's folder."""
    document: StoredDocument | None = None
    context: dict[str, Json] = {}
    """Only where a check or the instructions take it."""
    existing: Json = None
    """The value that the call was to bring up to date."""
    expected: Json = Field(default_factory=lambda: NO_VALUE)
    pinned: bool = False
    """It must end in its expected value, or with no label in any, whatever the baseline and the other cases."""
    review: str | None = None
    """Names the correction that was last exported, so that only a newer one replaces an edit by hand."""
    baseline: CaseResult | None = None
    job: str | None = None
    """The key of the job that the replies were given to."""
    replies: tuple[StoredReply, ...] = ()

    @property
    def key(self) -> str:
        """All that the model and the checks are given. A file is the same case under any name."""
        text = {"sha256": self.file.sha256} if self.file else self.text
        is_plain = not self.context and self.existing is None
        return dumps(text if is_plain else [text, sorted(self.context.items()), self.existing])

    @property
    def file(self) -> File | None:
        return source if isinstance(source := source_of(self.text), File) else None

    def record(self, key: str, job: JobSpec, attempts: Sequence[Attempt], ledger: Ledger) -> None:
        self.job, self.replies = key, tuple(StoredReply.of(each) for each in attempts if each.reply.stop.is_about_input)
        reading = attempts[-1].reading if attempts else ""
        if self.file and (read := InLedger(ledger).as_asked(self.text["sha256"], job.ocr, job.scan, reading)):
            self.document = StoredDocument(text=read.text, pages=tuple(read.pages), scans=tuple(read.scans))

    def input(self) -> Input:
        """For judging the stored replies, which takes no image's content."""
        if not self.document:
            return input_of(self.text)
        return as_input(Document(**dict(self.document)), (Image(b"", ""),) * len(self.document.scans))

    def to_json(self) -> dict[str, Json]:
        line = self.model_dump(exclude_defaults=True, exclude={"text", "expected"})
        label = {} if self.expected is NO_VALUE else {"expected": self.expected}
        return {"id": self.id, "text": self.text} | label | line


@dataclass
class RegressionSet:
    path: Path
    job: JobSpec
    """The baseline's prompt, contract, models and settings."""
    jobs: dict[str, JobSpec] = field(default_factory=dict)
    cases: dict[str, Case] = field(default_factory=dict)
    """By their `key`."""

    @classmethod
    def load(cls, path: str | PathLike[str] = DEFAULT_FILE) -> Self:
        if not _checked(path).is_file():
            remedy = "Make one by surefit.replay.export, or with: surefit replay --export"
            raise InputError(f"there is no regression set at {path}. {remedy}")
        header: dict[str, Json] = {}
        jobs: dict[str, JobSpec] = {}
        cases: dict[str, Case] = {}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            with _on_line(path, number):
                if line.strip() and header:
                    _take(_object(line), jobs, cases)
                elif line.strip():
                    header = _header(_object(line))
        if (key := str(header.get("baseline"))) not in jobs:
            raise InputError(f"{path} has no line that describes its baseline's job.")
        return cls(Path(path), jobs[key], jobs, cases)

    def save(self) -> None:
        write_table(_checked(self.path), (), self._lines())

    def pin(self, *ids: Json) -> None:
        """Make the cases with these ids ones that must pass. `save` keeps that."""
        for id in map(str, ids):
            if not (named := [case for case in self.cases.values() if str(case.id) == id]):
                raise InputError(f"No case in {self.path} has the id {show(id)}.")
            for case in named:
                case.pinned = True

    def enter(self, job: JobSpec) -> str:
        """The job's key."""
        self.jobs[key := digest(job.to_json())] = job
        return key

    def _lines(self) -> Iterator[dict[str, Json]]:
        baseline = self.enter(self.job)
        yield {_FORMAT_KEY: 1 if self._fits_format_1() else FORMAT, "baseline": baseline}
        for key in sorted({baseline, *(case.job for case in self.cases.values() if case.job)}):
            yield {"key": key, **self.jobs[key].to_json()}
        order = {text: (len(id := dumps(case.id)), id, text) for text, case in self.cases.items()}
        yield from (self.cases[text].to_json() for text in sorted(order, key=order.__getitem__))

    def _fits_format_1(self) -> bool:
        """That knew a case by its text alone, no pins, and no question but the answer, its parts and samples."""
        cases = self.cases.values()
        kinds = {reply.part.partition(" ")[0] for case in cases for reply in case.replies if reply.part[:1] != "~"}
        is_plain = kinds <= {"", "part", "rivals"} and all(case.existing is None and not case.pinned for case in cases)
        return is_plain and len({dumps(case.text) for case in cases}) == len(cases)


class _Named(BaseModel):
    name: str


class _Tool(_Named):
    description: str
    parameters: dict[str, Json]


class _Prompt(BaseModel):
    instructions: str
    examples: list[dict[str, Json]]
    may_abstain: bool
    tools: list[_Tool] = []


class _Settings(BaseModel):
    retries: int
    max_tokens: int | None
    mode: Mode | None


class _JobLine(BaseModel):
    """What replaying relies on in a job."""

    key: str
    schema_: dict[str, Json] = Field(alias="schema")
    code: list[str]
    prompt: _Prompt
    models: Annotated[list[_Named], Field(min_length=1)]
    settings: _Settings


def digest(data: Json) -> str:
    return sha256(data)[:12]


@contextmanager
def _on_line(path: str | PathLike[str], number: int) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}, line {number}: {show_path(first['loc'])}: {first['msg']}") from None
    except ContractError as error:
        raise InputError(f"{path}, line {number}: {error}") from None


def _object(line: str) -> dict[str, Json]:
    try:
        dumps(cells := _decode(line))  # refuses NaN
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {getattr(error, 'msg', error)}") from None
    if not isinstance(cells, dict):
        raise InputError(f"expected an object, got {show(cells)}")
    return cells


def _header(cells: dict[str, Json]) -> dict[str, Json]:
    if not isinstance(version := cells.get(_FORMAT_KEY), int):
        raise InputError(f"this is not a regression set, whose first line has the key {show(_FORMAT_KEY)}.")
    if version > FORMAT:
        raise InputError(f"the set is in format {version}, and this surefit reads up to {FORMAT}. Upgrade surefit.")
    return cells


def _take(cells: dict[str, Json], jobs: dict[str, JobSpec], cases: dict[str, Case]) -> None:
    if "schema" in cells and "text" not in cells:
        jobs[_JobLine.model_validate(cells).key] = JobSpec.from_json(cells)
        return
    case = Case.model_validate(cells)
    if not case.file:
        input_of(case.text)
    if (case.job or case.replies) and case.job not in jobs:
        raise InputError(f"no line above describes the job {show(case.job)}.")
    case.id = digest(case.key)[:8] if case.id is None else case.id  # so that one added by hand can be pinned
    if cases.setdefault(case.key, case) != case:
        raise InputError(f"an earlier case has the same text and context, {show(case.text)}. Keep one of the two.")


def _checked(path: str | PathLike[str]) -> Path:
    if Path(path).suffix.lower() != ".jsonl":
        raise InputError(f"A regression set's name ends in .jsonl, and {path} does not.")
    return Path(path)


def _without_id(call: ToolCall) -> ToolCall:
    """A server draws each id at random."""
    return ToolCall("", call.name, call.arguments)
