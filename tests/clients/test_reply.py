"""`reply=` in process, with each framework's own message objects. The agents talk to the model directly."""

import base64
import json
from typing import Annotated

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from pydantic_ai.messages import BinaryContent, ModelRequest, ModelResponse, TextPart, ThinkingPart, UserPromptPart

from surefit import Contract, Extractor, Quoted
from surefit.testing import Scripted
from tests.clients.garbler import RECEIPT, REFUND, RESULT
from tests.clients.test_gateway import QUESTION, Receipt, ran, refund

GOOD = json.dumps(RECEIPT)
PICTURE = b"\x89PNG and so on"


@pytest.fixture
def direct(model, monkeypatch):
    model.message({"messages": []})  # past the reply that it garbles, which these agents would not survive
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    ran.clear()


def check(outcome, rescuer):
    assert (outcome.status, outcome.value, ran) == ("rescued", Receipt(**RECEIPT), [REFUND])
    (request,) = rescuer.requests
    assert [each.content for each in request.messages if each.role == "tool"] == [RESULT]


def test_a_langgraph_agent_in_three_lines(direct):
    agent, rescuer = create_agent(ChatOpenAI(model="m"), [refund], system_prompt="Be brief."), Scripted(GOOD)

    extract = Extractor(Receipt, rescuer)
    messages = agent.invoke({"messages": [("user", QUESTION)]})["messages"]
    outcome = extract(messages, reply=messages[-1])

    check(outcome, rescuer)


def test_a_pydantic_ai_agent_in_three_lines(direct):
    agent, rescuer = pydantic_ai.Agent("openai-chat:m", tools=[refund], instructions="Be brief."), Scripted(GOOD)

    extract = Extractor(Receipt, rescuer)
    result = agent.run_sync(QUESTION)
    outcome = extract(result.all_messages(), reply=result.response)

    check(outcome, rescuer)


def test_a_typed_agents_answer_is_held_to_checks_of_our_own(direct):
    def is_abroad(receipt):
        if receipt.city == RECEIPT["city"]:
            raise ValueError("the order went abroad")

    abroad = RECEIPT | {"city": "Oslo"}
    extract = Extractor(Contract(Receipt, checks=[is_abroad]), Scripted(abroad, abroad))
    result = pydantic_ai.Agent("openai-chat:m", output_type=Receipt).run_sync(QUESTION)
    assert extract(result.all_messages(), reply=result.response).value.city == "Oslo"
    graph = create_agent(ChatOpenAI(model="m"), response_format=ToolStrategy(Receipt))
    state = graph.invoke({"messages": [("user", QUESTION)]})
    assert extract(state["messages"], reply=state["structured_response"]).value.city == "Oslo"


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage(GOOD),
        AIMessage([{"type": "reasoning", "summary": []}, {"type": "text", "text": GOOD, "annotations": []}]),
        ModelResponse([ThinkingPart('{"order": 1}'), TextPart(GOOD)]),
        ModelResponse([pydantic_ai.ToolCallPart("final_result", GOOD)]),
    ],
)
def test_a_valid_reply_costs_no_request(reply):
    assert Extractor(Receipt, Scripted())([HumanMessage(QUESTION)], reply=reply).status == "first_pass"


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage(GOOD, response_metadata={"finish_reason": "length"}),
        AIMessage(GOOD, response_metadata={"status": "incomplete"}),
        ModelResponse([TextPart(GOOD)], finish_reason="length"),
    ],
)
def test_a_cut_reply_is_never_a_value(reply):
    assert Extractor(Receipt, Scripted(GOOD))([HumanMessage(QUESTION)], reply=reply).status == "rescued"


@pytest.mark.parametrize(
    "message",
    [
        HumanMessage([{"type": "image", "base64": base64.b64encode(PICTURE).decode(), "mime_type": "image/png"}]),
        ModelRequest([UserPromptPart(["This:", BinaryContent(PICTURE, media_type="image/png")])]),
    ],
)
def test_a_retry_sees_the_historys_pictures(message):
    Extractor(Receipt, rescuer := Scripted(GOOD))([message], reply="No idea.")
    assert [image.data for each in rescuer.requests[0].messages for image in each.images] == [PICTURE]


def test_langchains_echo_of_an_answer_does_not_ground_it(direct):
    class Quote(Receipt):
        city: Annotated[str, Quoted]

    graph = create_agent(ChatOpenAI(model="m"), response_format=ToolStrategy(Receipt))
    state = graph.invoke({"messages": [("user", "Where did it go?")]})
    assert RECEIPT["city"] in state["messages"][-1].content
    extract = Extractor(Quote, Scripted(), retries=0, fallback=lambda _: RECEIPT)
    assert extract(state["messages"], reply=state["structured_response"].model_dump()).reason == "ungrounded"
