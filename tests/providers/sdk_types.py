"""The official SDKs' own types, as checks of a request and of a reply."""

from functools import cache

import jsonschema_rs
from anthropic import types as anthropic
from google.genai import types as gemini
from openai.types import chat, responses
from pydantic import TypeAdapter

adapter = cache(TypeAdapter)


def _closed(node):
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    closing = {"additionalProperties": False} if node.get("type") == "object" and "properties" in node else {}
    return closing | {key: _closed(value) for key, value in node.items()}


@cache
def _validator(typed_dict):
    # pydantic checks an Iterable lazily and lets unknown keys pass, so its schema is used, with objects closed.
    return jsonschema_rs.validator_for(_closed(TypeAdapter(typed_dict).json_schema()))


def check_against(typed_dict, body):
    _validator(typed_dict).validate(body)


def check_chat_request(body):
    check_against(chat.completion_create_params.CompletionCreateParams, body)


def check_responses_request(body):
    check_against(responses.response_create_params.ResponseCreateParams, body)


def check_anthropic_request(body):
    check_against(anthropic.message_create_params.MessageCreateParams, body)


def check_gemini_request(body):
    fields = {
        "contents": list[gemini.Content],
        "systemInstruction": gemini.Content,
        "generationConfig": gemini.GenerationConfig,
        "tools": list[gemini.Tool],
        "toolConfig": gemini.ToolConfig,
        "continuationToken": str,
    }
    for key, value in body.items():
        adapter(fields[key]).validate_python(value)


REPLIES = {
    "chat": (chat.ChatCompletion, chat.ChatCompletionChunk),
    "responses": (responses.Response, responses.ResponseStreamEvent),
    "anthropic": (anthropic.Message, anthropic.RawMessageStreamEvent),
    "gemini": (gemini.GenerateContentResponse, gemini.GenerateContentResponse),
}
