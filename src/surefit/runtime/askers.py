"""From an extractor's options to its way of asking: the plain conversation, in the wrappers that they call for.

Each capability is imported only where it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from surefit.base.errors import ConfigError, ContractError
from surefit.base.jsontext import Json
from surefit.contract import Context, Contract
from surefit.decide import conversation
from surefit.decide.call import Asker, CallState, as_data, outcome_of, with_fallback
from surefit.decide.conversation import FollowUp, Turn
from surefit.decide.inputs import File, Input, Source
from surefit.decide.judge import Verdict
from surefit.decide.plan import DEFAULT_RETRIES, CallPlan, offers_abstaining
from surefit.decide.steps import Flow, Invoke, Send, Together
from surefit.decide.tools import AgentTool, refuse_filled_context
from surefit.exchange import Mode, Reply
from surefit.exchange.outcome import ANSWER, Attempt, Example, Outcome, Question
from surefit.job import JobSpec, ModelId, ToolSpec
from surefit.model import Abilities
from surefit.nearest import ExamplePool
from surefit.runtime.drivers import Stepper, WouldSend
from surefit.runtime.models import with_code
from surefit.runtime.options import DEFAULT_NEAREST, Options, check_options

if TYPE_CHECKING:
    from surefit.corrections import Correcting, Correction
    from surefit.documents.reader import Reader, Readings
    from surefit.ledger import Ledger
    from surefit.updating import Updater

T = TypeVar("T")

_NOTHING_SHOWN = Input((), ())

EXISTING = "(existing)"


def mend(verdict: Verdict, turn: Turn) -> Flow[Verdict]:
    """Go on with a list that was cut, and ask again for the parts of a large answer that fail."""
    if not verdict.problems:
        return verdict
    from surefit.large import continuing, patching

    return (yield from conversation.followed_up(verdict, turn, [continuing.go_on, patching.patch]))


class Pipeline(CallPlan[T]):
    """A plan with all that its options add. `asked` is the contract that stored replies were asked under."""

    def __init__(
        self,
        contract: Contract[T],
        models: Sequence[Abilities],
        options: Options,
        tools: Sequence[AgentTool] = (),
        max_steps: int = 1,
        asked: Contract[Any] | None = None,
        pick_examples: Callable[[Input], tuple[Example, ...]] | None = None,
    ) -> None:
        check_options(options, has_tools=bool(tools))
        (asked or contract).refuse_mistakes()
        self.options, self.fallback = options, as_data(options.get("fallback"), contract)
        given = [_example(contract, number, each) for number, each in enumerate(options.get("examples", ()), 1)]
        self.pool = ExamplePool(given if options.get("nearest") else ())
        self.assessor, instructions = options.get("calibration"), options.get("instructions")
        super().__init__(
            contract,
            models,
            asked=asked,
            instructions=instructions if isinstance(instructions, str) else "",
            shown_examples=() if options.get("nearest") else given,
            pick_examples=pick_examples or self._nearest,
            tools={tool.name: tool for tool in tools},
            max_steps=max_steps,
            retries=options.get("retries", DEFAULT_RETRIES),
            max_tokens=options.get("max_tokens"),
            mode=options.get("mode"),
            logprobs=[
                rank
                for rank in range(len(models))
                if options.get("logprobs") or (self.assessor and self.assessor.wants_logprobs(rank))
            ],
        )
        self.second = cast(Abilities | None, options.get("second_opinion"))  # the extractor has resolved it
        self.all_models = [*models, *([self.second] if self.second else [])]
        """By rank: those that may answer, and then the second opinion's."""
        self.ask = self._compose()

    def _compose(self) -> Asker:
        follow_ups: list[FollowUp] = [mend]
        if self.second:
            from surefit.second_opinion import SecondOpinion

            other = self._variant([self.second], {"second_opinion": None, "calibration": None, "logprobs": False})
            self.opinion = SecondOpinion(self.contract, other.ask, len(self.models))
            follow_ups.append(self._weigh if self.assessor else self.opinion.follow_up)
        elif self.assessor:
            follow_ups.append(self.assessor.follow_up)
        if self.contract.has_every_row:
            from surefit.split.every_row import EveryRow

            follow_ups[0] = EveryRow(self, self.options.get("split"))
        ask = conversation.asker(self, follow_ups)
        if size := self.options.get("split"):
            from surefit.split import Splitter

            ask = Splitter(self, ask, size, follow_ups, self.pool.examples)
        return ask

    def _variant(self, models: Sequence[Abilities], changes: Options) -> Pipeline[T]:
        """One with no tools, which is shown the same examples. The pool is not built again."""
        options: Options = {**self.options, "examples": self.shown_examples, **changes}
        return Pipeline(self.contract, models, options, asked=self.asked, pick_examples=self.pick_examples)

    def _weigh(self, verdict: Verdict, turn: Turn) -> Flow[Verdict]:
        """Under a calibration, a second opinion is one more signal."""
        assert self.assessor
        opposed = yield from self.opinion.opposed(verdict, turn)
        return (yield from self.assessor.follow_up(verdict, turn, opposed))

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.contract, self.models, self.options, list(self.tools.values()), self.max_steps, self.asked
        return type(self), arguments, {"pool": self.pool}

    @property
    def takes_context(self) -> bool:
        in_tools = any(tool.context_parameters or tool.contract.takes_context for tool in self.tools.values())
        return in_tools or self.contract.takes_context or callable(self.options.get("instructions"))

    @property
    def examples(self) -> list[Example]:
        """All that a call may be shown."""
        return [*self.shown_examples, *self.pool.examples]

    @cached_property
    def correcting(self) -> Correcting:
        from surefit.corrections import Correcting

        return Correcting(self.contract)

    @cached_property
    def updating(self) -> Updater:
        from surefit.large.continuing import go_on
        from surefit.updating import Updater

        return Updater(self, [go_on])

    def ask_after(self, reply: Reply, input: Input, row: CallState) -> Flow[Verdict]:
        """With `reply` as the first attempt. Only the answer is asked for again, so no tool runs."""
        if input.messages and (last := input.messages[-1]).role == "assistant" and last.content == reply.text:
            input = replace(input, messages=input.messages[:-1])  # a history that already ends in it
        given = replace(input, reply=reply, question=Question.about(ANSWER.kind, [reply.text, reply.stop]))
        verdict = yield from self._answering.ask(given, row)
        is_left = verdict.problems and self.retries and self.options.get("split")
        return (yield from self.ask(input, row)) if is_left else verdict

    @cached_property
    def _answering(self) -> Pipeline[T]:
        if not (self.tools or self.options.get("split")):
            return self
        mode, retries = None if self.mode == Mode.AGENT else self.mode, 0 if self.options.get("split") else self.retries
        answering = self._variant(self.models, {"split": None, "mode": mode, "retries": retries})
        if self.second:
            answering.opinion.ask = self.opinion.ask
        return answering

    def describe(self) -> JobSpec:
        """As it stands now: a global that a function reads may have changed since the plan was made."""
        contract, options = self.contract, self.options
        job = JobSpec(
            contract.schema,
            [ModelId(model.name, model.base_url) for model in self.all_models],
            contract.code,
            options.get("name") or contract.name,
            origin="" if options.get("name") else contract.origin,
            share_corrections=bool(options.get("share_corrections")),
            instructions=self.instructions,
            examples=self.shown_examples,
            may_abstain=contract.may_abstain,
            tools=[ToolSpec(tool.name, tool.description, tool.contract.schema) for tool in self.tools.values()],
            own_instructions=callable(options.get("instructions")),
            nearest=options.get("nearest"),
            retries=self.retries,
            max_tokens=self.max_tokens,
            mode=self.mode,
            max_steps=self.max_steps if self.tools else None,
            token_caps=[model.max_output_tokens for model in self.all_models],
            takes_context=self.takes_context,
            tools_take_context=any(tool.context_parameters for tool in self.tools.values()),
            marked=marked if (marked := contract.marked_outline) != contract.outline else None,
            split=options.get("split"),
            calibration=self.assessor.describe() if self.assessor else None,
            trial=bool(options.get("trial")),
            currency=next((model.currency for model in self.all_models if model.currency != "USD"), "USD"),
            ocr=bool(options.get("ocr")),
            scan=bool(options.get("scan")),
            second_opinion=bool(self.second),
        )
        tools = [tool.function for tool in self.tools.values()]
        return with_code(job, self.all_models, tools, contract.checks, options.get("version"))

    def learn(self, reviewed: Iterable[Example]) -> None:
        self.pool.learn(reviewed)

    def _nearest(self, input: Input) -> tuple[Example, ...]:
        count = self.options.get("nearest") or (DEFAULT_NEAREST if self.options.get("learn") else 0)
        return self.pool.nearest(input.text, count) if count and self.pool.examples else ()


class Call(Generic[T]):
    """The one way in for single calls, batches and replay. `earlier` are the attempts that were stored for it.

    A file is read once for all the calls that share `kept`.
    """

    def __init__(
        self,
        plan: Pipeline[T],
        source: Source,
        context: Context,
        earlier: Sequence[Attempt] = (),
        instructions: str | None = None,
        kept: Ledger | Readings | None = None,
        *,
        reply: Reply | None = None,
        existing: Json = None,
    ) -> None:
        if reply or existing is not None:
            _refuse_unfit(plan, bool(reply), existing is not None)
        if context and plan.tools and plan.takes_context:
            refuse_filled_context(plan.tools.values())
        self.reply, self.existing, self.input = reply, existing, _NOTHING_SHOWN
        self.plan, self.source, self.row, self._kept = plan, source, CallState(context, instructions, earlier), kept
        self._of_file: dict[str, Any] = {}

    @property
    def cells(self) -> Context:
        """What the ledger keeps beside the input, and a correction must match."""
        return self.row.context if self.existing is None else {**self.row.context, EXISTING: self.existing}

    def flow(self, correction: Correction | None = None) -> Flow[Outcome[T]]:
        return (yield from self.with_fallback((yield from self.answer(correction))))

    def answer(self, correction: Correction | None = None) -> Flow[Outcome[T]]:
        """The outcome, with no fallback's value yet."""
        if correction is None:
            return self.outcome((yield from self._ask()))
        return self.outcome((yield from self.plan.correcting(correction, self._ask, self._recall, self.row)))

    def outcome(self, verdict: Verdict) -> Outcome[T]:
        return outcome_of(verdict, self.row, self.source.to_json(), **self._of_file)

    def with_fallback(self, outcome: Outcome[T]) -> Flow[Outcome[T]]:
        return with_fallback(outcome, self.plan.fallback, self.plan.contract, self.row.context)

    def _ask(self) -> Flow[Verdict]:
        instructions = self.plan.options.get("instructions")
        if callable(instructions) and self.row.instructions is None:
            self.row.instructions = as_instructions((yield Invoke(partial(instructions, self.row.context))))
        if isinstance(self.source, File):
            return (yield from reader(self.plan.options, self._kept).ask(self._ask_of_file, self.source, self.row))
        return (yield from self._ask_of(self.source.shown(), self.row))

    def _recall(self) -> Flow[Verdict | None]:
        try:
            return (yield from _unsent(self._ask()))
        except (WouldSend, ContractError):  # such as a scan, where OCR is off now
            return None

    def _ask_of_file(self, input: Input, row: CallState) -> Flow[Verdict]:
        self._of_file = {"_shown": input.messages[0], "unread": input.unread}
        try:
            return (yield from self._ask_of(input, row))
        except ConfigError as error:
            if input.has_images:  # in a folder, one must know which file is a scan
                error.args = (f"{self.source.to_json()['file']}: {error}",)
            raise

    def _ask_of(self, input: Input, row: CallState) -> Flow[Verdict]:
        self.input = input
        if self.existing is not None:
            return self.plan.updating(self.existing, input, row)
        return self.plan.ask_after(self.reply, input, row) if self.reply else self.plan.ask(input, row)


def _unsent(flow: Flow[T]) -> Flow[T]:
    """The flow as far as stored replies take it. Its other steps go to the call's own driver."""
    for step in (stepper := Stepper(flow)):
        with stepper:
            if isinstance(step, Send):
                raise WouldSend([step])
            if isinstance(step, Together):
                step = replace(step, flows=list(map(_unsent, step.flows)))
            stepper.result = yield step
    return stepper.value


def _refuse_unfit(plan: Pipeline[Any], has_reply: bool, has_existing: bool) -> None:
    if has_reply and has_existing:
        raise ConfigError("reply= is a whole answer, and existing= asks for changes. Give one of the two.")
    if plan.assessor:
        raise ConfigError("A calibration's bound does not hold for reply= or existing=. Use replace(calibration=None).")
    if has_existing and plan.second:
        raise ConfigError("A second opinion is on a whole answer, not on changes. Give existing= to a job with none.")
    if has_existing and plan.options.get("split"):
        raise ConfigError("existing= takes its input whole. Use replace(split=None).")


def as_instructions(result: object) -> str:
    if not isinstance(result, str):
        raise ContractError(f"The instructions function must return text, not {type(result).__name__}.")
    return result


def prepare(options: Options, open_ledger: Callable[[], Ledger] | None = None) -> None:
    """Hide the password from pickles, miss an extra now, and read the examples that are files.

    Their texts are kept for the next start in the options' ledger, or in the one that `open_ledger` gives.
    """
    if isinstance(password := options.get("password"), str):
        from surefit.providers.secrets import Secret

        options["password"] = Secret(password)
    if options.get("ocr"):
        from surefit.documents import ocr

        ocr.engine()

    @cache
    def files() -> Reader:
        from surefit.ledger import Ledger

        kept = open_ledger() if open_ledger else options.get("ledger")
        return reader(options, Ledger(kept) if isinstance(kept, str | PathLike) else kept)

    options["examples"] = [_with_text(each, files) for each in options.get("examples", ())]


def identify(path: PathLike[str]) -> Json:
    from surefit.documents import files

    return files.identify(path)


def reader(options: Options, kept: Ledger | Readings | None) -> Reader:
    from surefit.documents.reader import InLedger, InMemory, Reader
    from surefit.ledger import Ledger

    password = options.get("password")
    readings = InLedger(kept) if isinstance(kept, Ledger) else kept or InMemory()
    return Reader(bool(options.get("ocr")), getattr(password, "text", None), readings, bool(options.get("scan")))


def _with_text(example: Any, files: Callable[[], Reader]) -> Any:
    match example:
        case (PathLike() as path, expected) | {"text": PathLike() as path, "expected": expected}:
            document = files().read(path)
            if document.scans:
                raise ContractError(f"An example is text, so {path} needs OCR: ocr=True, or --ocr.")
            return document.text, expected
    return example


def _example(contract: Contract[Any], number: int, example: object) -> Example:
    """An example as JSON. Where abstaining is offered the contract refuses null, so None stands for that."""
    match example:
        case (str(text), expected) | {"text": str(text), "expected": expected}:
            if expected is None and offers_abstaining(contract):
                return Example(text, None)
            return Example(text, contract.accept(expected, f"Example {number}")[0])
    raise ContractError(f"Example {number} needs a text and an expected value.")
