"""A client's large answer is patched and continued as any other is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from surefit.decide.plan import CallPlan, ModePlan
from surefit.decide.steps import Flow, Send, Step, Together
from surefit.exchange import Message, Mode, Request
from surefit.gateway.plan import Way

T = TypeVar("T")


@dataclass(kw_only=True, eq=False)
class MendingPlan(CallPlan[Any]):
    """The plan that the follow-ups need. A list goes on in the form in which it was first asked for."""

    way: Way

    def for_mode(self, rank: int, mode: Mode) -> ModePlan:
        return ModePlan(self.way.answer, (Message("system", self.way.instructions),))


def adjusted(flow: Flow[T], adjust: Callable[[Request], Request]) -> Flow[T]:
    """The same flow, with each of its requests adjusted."""
    try:
        step = next(flow)
        while True:
            try:
                result = yield _adjusted_step(step, adjust)
            except BaseException as error:
                step = flow.throw(error)
            else:
                step = flow.send(result)
    except StopIteration as end:
        value: T = end.value
        return value


def _adjusted_step(step: Step, adjust: Callable[[Request], Request]) -> Step:
    if isinstance(step, Send):
        return replace(step, request=adjust(step.request))
    if isinstance(step, Together):
        return replace(step, flows=[adjusted(flow, adjust) for flow in step.flows])
    return step
