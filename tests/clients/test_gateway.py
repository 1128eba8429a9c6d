"""Each client runs a tool loop and gets its answer through the gateway, with its own retries off."""

import asyncio
import json
import subprocess
from pathlib import Path

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from tests.clients.garbler import RECEIPT, REFUND, RESULT, WORDS

ROUNDS = 4
QUESTION = "Refund order A-1042."

both_protocols = pytest.mark.parametrize("protocol", ["chat", "responses"])
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


class Refund(BaseModel):
    order: str
    amount: float


class Receipt(BaseModel):
    order: str
    refunded: bool
    city: str


ran = []


def refund(order: str, amount: float) -> str:
    """Refund an order."""
    ran.append({"order": order, "amount": amount})
    return RESULT


def check(loop, model, gateway, expected=Receipt(**RECEIPT)):  # noqa: B008
    for _ in range(ROUNDS):
        ran.clear()
        assert (loop(), ran) == (expected, [REFUND])
    check_rescues(model, gateway)


def check_rescues(model, gateway):
    """Each garbled reply was caught by the gateway, so no client needed a request more than its two a round."""
    calls = {name: count for name, count in gateway.metrics().items() if name.startswith("surefit_calls_total")}
    assert sum(calls.values()) == 2 * ROUNDS
    assert sum(count for name, count in calls.items() if "rescued" in name) == sum(model.garbled.values()) > 0


@streamed_or_not
def test_openai_sdk_on_chat(model, gateway, stream):
    completions = openai.OpenAI(max_retries=0).chat.completions
    options = {"model": "auto", "tools": [openai.pydantic_function_tool(Refund, name="refund")]}

    def ask(messages):
        if not stream:
            return completions.parse(messages=messages, response_format=Receipt, **options).choices[0].message
        with completions.stream(messages=messages, response_format=Receipt, **options) as events:
            return events.get_final_completion().choices[0].message

    def loop():
        messages = [{"role": "user", "content": QUESTION}]
        while (message := ask(messages)).tool_calls:
            messages.append(message)
            for call in message.tool_calls:
                result = refund(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return message.parsed

    check(loop, model, gateway)


@streamed_or_not
def test_openai_sdk_on_responses(model, gateway, stream):
    responses = openai.OpenAI(max_retries=0).responses
    options = {"model": "auto", "tools": [openai.pydantic_function_tool(Refund, name="refund")], "text_format": Receipt}

    def ask(items):
        if not stream:
            return responses.parse(input=items, **options)
        with responses.stream(input=items, **options) as events:
            return events.get_final_response()

    def loop():
        items = [{"role": "user", "content": QUESTION}]
        while not (response := ask(items)).output_text:
            items += response.output
            for call in (item for item in response.output if item.type == "function_call"):
                result = refund(**json.loads(call.arguments))
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
        return response.output_parsed

    check(loop, model, gateway)


@both_protocols
@streamed_or_not
@pytest.mark.parametrize("strategy", [ProviderStrategy, ToolStrategy])
def test_langgraph(model, gateway, protocol, stream, strategy):
    chat = ChatOpenAI(model="auto", use_responses_api=protocol == "responses", streaming=stream, max_retries=0)
    agent = create_agent(chat, [refund], response_format=strategy(Receipt))
    check(lambda: agent.invoke({"messages": [("user", QUESTION)]})["structured_response"], model, gateway)


@both_protocols
@streamed_or_not
@pytest.mark.parametrize("output", [Receipt, pydantic_ai.NativeOutput(Receipt), str], ids=["tool", "native", "text"])
def test_pydantic_ai(model, gateway, protocol, stream, output):
    async def watch(context, events):
        async for _ in events:
            pass

    def loop():
        agent = pydantic_ai.Agent(f"openai-{protocol}:auto", tools=[refund], output_type=output, retries=0)
        return asyncio.run(agent.run(QUESTION, event_stream_handler=watch if stream else None)).output

    check(loop, model, gateway, WORDS if output is str else Receipt(**RECEIPT))


@both_protocols
@streamed_or_not
def test_openai_agents_sdk(model, gateway, protocol, stream):
    async def run():
        kind = agents.OpenAIChatCompletionsModel if protocol == "chat" else agents.OpenAIResponsesModel
        async with openai.AsyncOpenAI(max_retries=0) as client:
            tools = [agents.function_tool(refund)]
            agent = agents.Agent("clerk", model=kind("auto", client), tools=tools, output_type=Receipt)
            if not stream:
                return (await agents.Runner.run(agent, QUESTION)).final_output
            async for _ in (result := agents.Runner.run_streamed(agent, QUESTION)).stream_events():
                pass
            return result.final_output

    check(lambda: asyncio.run(run()), model, gateway)


@both_protocols
@streamed_or_not
@pytest.mark.parametrize("structured", [True, False])
def test_vercel_ai_sdk(model, gateway, protocol, stream, structured):
    arguments = ["node", Path(__file__).with_name("vercel.js"), json.dumps([protocol, stream, structured, ROUNDS])]
    done = subprocess.run(arguments, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[RECEIPT if structured else WORDS, [REFUND]]] * ROUNDS
    check_rescues(model, gateway)
