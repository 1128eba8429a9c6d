"""Each provider's documented errors, and what they come to."""

import time
from email.utils import formatdate

import pytest

from surefit import ProviderError
from surefit.exchange import Mode, Stop
from tests.providers.cases import GOOD, request
from tests.providers.fake import Raw, error
from tests.providers.fake import openai_error as oai

QUOTA = "You exceeded your current quota, please check your plan and billing details."


def claude(status, kind, message, **more):
    return error(status, {"type": "error", "error": {"type": kind, "message": message, **more}})


def google(status, name, message, *details):
    return error(status, {"error": {"code": status, "status": name, "message": message, "details": details}})


def glm(status, code):
    return error(status, {"error": {"code": str(code), "message": "请稍后重试"}})


def router(status, message, http=None, **more):
    return error(http or status, {"error": {"code": status, "message": message, **more}})


def violation(quota_id):
    return {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota_id}]}


FATAL = [
    ("openai", oai(401, "Incorrect API key provided", code="invalid_api_key")),
    ("openai", oai(404, "The model `m` does not exist or you do not have access to it.", code="model_not_found")),
    *(
        ("openai", oai(429, QUOTA, code=code))
        for code in (
            "insufficient_quota",
            "billing_hard_limit_reached",
            "credit_balance_exhausted",
            "organization_spend_limit_exceeded",
            "project_spend_limit_exceeded",
            "organization_usage_limit_exceeded",
        )
    ),
    ("openai", error(429, {"error": {"message": "No"}}, x_should_retry="false")),
    ("anthropic", claude(402, "billing_error", "Pay")),
    ("anthropic", claude(403, "permission_error", "No")),
    ("anthropic", claude(404, "not_found_error", "model: m")),
    ("anthropic", claude(429, "rate_limit_error", "Limit", details={"error_code": "enforced_spend_limit_reached"})),
    ("anthropic", claude(400, "invalid_request_error", "Your credit balance is too low to access the API")),
    ("anthropic", claude(400, "invalid_request_error", "You have reached your specified API usage limits")),
    ("gemini", google(400, "INVALID_ARGUMENT", "API key not valid", {"reason": "API_KEY_INVALID"})),
    ("gemini", google(429, "RESOURCE_EXHAUSTED", QUOTA, violation("GenerateRequestsPerDayPerProject"))),
    ("gemini", google(400, "FAILED_PRECONDITION", "Please enable billing")),
    ("gemini", error(200, {"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]})),
    ("deepseek", oai(402, "Insufficient Balance")),
    ("deepseek", oai(400, "Model Not Exist")),
    ("qwen", oai(400, "Access denied", code="Arrearage")),
    ("qwen", oai(403, "Exhausted", code="AllocationQuota.FreeTierOnly")),
    ("qwen", oai(429, "Overdue", code="PostpaidBillOverdue")),
    ("qwen", oai(429, "Free allocated quota exceeded.", code="insufficient_quota")),
    ("kimi", oai(429, "Suspended", type="exceeded_current_quota_error")),
    *(("glm", glm(429, code)) for code in (1113, 1304, 1308, 1311, 1313, 1321)),
    ("glm", error(429, {"code": 1113, "message": "余额不足"})),
    ("openrouter", router(402, "Insufficient credits")),
    ("openrouter", router(402, "Insufficient credits", http=200)),
    ("openrouter", router(400, "m is not a valid model ID")),
    ("xai", error(400, {"code": "invalid-argument", "error": "Incorrect API key provided."})),
    ("deepseek", oai(400, "The supported API model names are a or b, but you passed m.")),
    (
        "minimax",
        error(200, {"choices": None, "base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}),
    ),
    ("minimax", error(200, {"choices": [{}], "base_resp": {"status_code": 1004, "status_msg": "login fail"}})),
    ("compatible", error(200, {"code": 401, "msg": "No.", "success": False})),
    ("compatible", error(200, {"code": 30001, "msg": "余额不足", "choices": [{"finish_reason": "stop"}]})),
    ("compatible", error(200, {"error_code": 111, "error_msg": "Access token expired"})),
    ("compatible", error(200, {"Response": {"Error": {"Code": "AuthFailure", "Message": "账户欠费"}}})),
    ("anthropic", error(200, {"code": "InvalidApiKey", "message": "Invalid API-key provided."})),
    ("gemini", Raw(b'data: {"status": "439", "msg": "Your token has expired"}\n\n')),
    ("ollama", error(404, {"error": "model 'm' not found"})),
    ("compatible", Raw(b"<h1>Not Found</h1>", 404, {"Content-Type": "text/html"})),
]
CASES = {
    Stop.RATE_LIMITED: [
        ("openai", oai(429, "Rate limit reached. Add a payment method at /billing", code="rate_limit_exceeded")),
        ("anthropic", claude(429, "rate_limit_error", "Slow down")),
        ("anthropic", claude(200, "rate_limit_error", "Slow down")),
        ("gemini", google(429, "RESOURCE_EXHAUSTED", QUOTA, violation("GenerateRequestsPerMinutePerProject"))),
        ("qwen", oai(429, QUOTA, code="insufficient_quota", type="insufficient_quota")),
        ("minimax", error(200, {"base_resp": {"status_code": 1002, "status_msg": "rate limit exceeded"}})),
        ("qwen", oai(429, "Too fast", code="Throttling.RateQuota")),
        ("kimi", oai(429, "Overloaded", type="engine_overloaded_error")),
        *(("glm", glm(429, code)) for code in (1302, 1303, 1305, 1312)),
        ("openrouter", router(429, "Rate limited upstream", http=200)),
    ],
    Stop.UNAVAILABLE: [
        ("openai", oai(503, "Overloaded", code="server_is_overloaded")),
        ("openai", error(400, {"error": {"message": "Try again"}}, x_should_retry="true")),
        ("openai-responses", error(200, {"status": "failed", "error": {"code": "server_error", "message": "Oops"}})),
        ("anthropic", claude(529, "overloaded_error", "Overloaded")),
        ("anthropic", claude(504, "timeout_error", "Timeout")),
        ("gemini", google(503, "UNAVAILABLE", "The model is overloaded")),
        ("azure", oai(500, "The content filtering system is down", code="content_filter_error")),
        ("deepseek", Raw(b"\n\n\n")),
        ("compatible", error(200, {"ret": -7, "why": "invented tomorrow", "choices": []})),
        ("openrouter", router(408, "Timeout")),
        ("openrouter", error(200, {"choices": [{"message": {"content": GOOD}, "error": {"code": 502}}]})),
        ("llamacpp", oai(503, "Loading model", type="unavailable_error")),
        ("ollama", error(503, {"error": "server busy, please try again"})),
        ("compatible", Raw(b"<h1>Bad Gateway \xff</h1>", 502, {"Content-Type": "text/html"})),
        ("compatible", Raw(b"<h1>Log in to the Wi-Fi</h1>", 200, {"Content-Type": "text/html"})),
    ],
    Stop.REFUSED: [
        ("openai-responses", oai(400, "Flagged", code="invalid_prompt")),
        ("openai-responses", error(200, {"status": "failed", "error": {"code": "bio_policy", "message": "No"}})),
        ("azure", oai(400, "Filtered", code="content_filter", innererror={"content_filter_result": {}})),
        ("deepseek", oai(400, "Content Exists Risk")),
        ("qwen", oai(400, "Inappropriate content", code="data_inspection_failed")),
        ("kimi", oai(400, "The request was rejected because it was considered high risk", type="content_filter")),
        ("glm", glm(400, 1301)),
        ("openrouter", router(403, "Flagged", metadata={"reasons": ["violence"], "flagged_input": "..."})),
        ("openrouter", router(400, "No", metadata={"error_type": "refusal"})),
    ],
    Stop.INPUT_TOO_LONG: [
        ("openai", oai(400, "Your messages resulted in 130000 tokens.", code="context_length_exceeded")),
        ("anthropic", claude(400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum")),
        ("anthropic", claude(413, "request_too_large", "Too large")),
        ("gemini", google(400, "INVALID_ARGUMENT", "The input exceeds the maximum number of tokens allowed (1048576)")),
        ("qwen", oai(400, "Range of input length should be [1, 30720]")),
        ("glm", glm(400, 1261)),
        ("openai", oai(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000.")),
        ("xai", error(400, {"error": "This model's maximum prompt length is 131072 but the request has 537812."})),
        ("groq", oai(400, "Please reduce the length of the messages or completion.")),
        ("minimax", error(200, {"base_resp": {"status_code": 2013, "status_msg": "context window exceeds limit"}})),
        ("bedrock", error(400, {"message": "Input is too long for requested model."})),
        ("compatible", error(400, {"error": "The number of tokens to keep is greater than the context length"})),
        ("openrouter", router(400, "Too long", metadata={"error_type": "context_length_exceeded"})),
        ("vllm", oai(400, "This model's maximum context length is 1000 tokens. However, your request has 5000 input")),
        (
            "vllm",
            oai(400, "This model's maximum context length is 4096 tokens. (5000 in the messages, 1000 in the reply)"),
        ),
        ("llamacpp", oai(400, "the request exceeds the available context size", type="exceed_context_size_error")),
        ("ollama", error(400, {"error": "the input length exceeds the context length"})),
    ],
    Stop.LENGTH: [("azure", oai(400, "Could not finish the message because max_tokens was reached"))],
}
MODE_REJECTIONS = [
    ("openai", oai(400, "'response_format' of type 'json_schema' is not supported with this model")),
    ("openai", oai(400, "Function tools with reasoning_effort are not supported", param="reasoning_effort")),
    ("anthropic", claude(400, "invalid_request_error", 'tool_choice: type "tool" and "any" are not supported')),
    ("anthropic", claude(400, "invalid_request_error", "Thinking may not be enabled when tool_choice forces tool use")),
    ("gemini", google(400, "INVALID_ARGUMENT", "Calling with a response mime type: 'application/json' is unsupported")),
    ("deepseek", oai(400, "This response_format type is unavailable now")),
    ("deepseek", oai(400, "Thinking mode does not support this tool_choice")),
    ("qwen", oai(400, "The tool_choice parameter does not support being set to required or object")),
    ("qwen", oai(400, "Json mode response is not supported when enable_thinking is true")),
    ("kimi", oai(400, "tool_choice 'specified' is incompatible with thinking enabled")),
    ("openrouter", router(400, "Provider returned error", metadata={"raw": "Tool choice must be auto"})),
    ("openrouter", router(404, "No endpoints", availability={"code": "constraint_filtered", "retryable": False})),
    ("vllm", error(400, {"object": "error", "message": "tool choice requires --tool-call-parser to be set"})),
    ("compatible", error(400, {"object": "error", "message": "Tools cannot be combined with response_format"})),
    ("compatible", error(422, {"detail": [{"loc": ["body", "response_format"], "msg": "Extra inputs not permitted"}]})),
    ("llamacpp", oai(500, "tools param requires --jinja flag", type="server_error")),
    ("ollama", error(400, {"error": "library/m does not support tools"})),
    ("ollama", error(500, {"error": "invalid format: expected json or a schema"})),
]
SCHEMA_REJECTIONS = [
    ("openai", oai(400, "Invalid schema for response_format 'final_answer': 'temperature' is not permitted")),
    ("anthropic", claude(400, "invalid_request_error", "Schema is too complex for compilation")),
    ("anthropic", claude(400, "invalid_request_error", "The compiled grammar is too large")),
    (
        "gemini",
        google(400, "INVALID_ARGUMENT", "The schema produces a constraint that has too many states for serving"),
    ),
    ("vllm", oai(400, "The provided JSON schema contains features not supported by xgrammar.")),
    ("compatible", oai(400, "In tools: 'anyOf' is not supported")),
    ("vllm", oai(400, "Failed to transform json schema into a grammar")),
]


@pytest.mark.parametrize(("prefix", "response"), FATAL)
def test_what_no_retry_can_mend_raises_at_once(fake, connect, prefix, response):
    fake.intercept = lambda body: response
    endpoint = connect(f"{prefix}:m")
    with pytest.raises(ProviderError, match=f"{prefix}:m at http") as raised:
        endpoint.send(request(endpoint, endpoint.modes[0]))
    assert (raised.value.transient, len(fake.requests)) == (False, 1)


@pytest.mark.parametrize(("stop", "prefix", "response"), [(stop, *case) for stop in CASES for case in CASES[stop]])
def test_an_error_becomes_its_stop(fake, connect, stop, prefix, response):
    fake.intercept = lambda body: response
    endpoint = connect(f"{prefix}:m")
    asked = request(endpoint, endpoint.modes[0])
    assert (endpoint.send(asked).stop, list(endpoint.stream(asked))[-1].stop) == (stop, stop)
    assert len(fake.requests) == 2
    assert not endpoint.has_rejected(asked.answer.form)


@pytest.mark.parametrize(
    ("prefix", "response", "others_too"),
    [(*case, True) for case in MODE_REJECTIONS] + [(*case, False) for case in SCHEMA_REJECTIONS],
)
def test_a_rejection_is_remembered_as_widely_as_its_cause(fake, connect, prefix, response, others_too):
    fake.intercept = lambda body: response
    endpoint = connect(f"{prefix}:m")
    asked = request(endpoint, Mode.TOOL)
    assert endpoint.send(asked).stop is Stop.MODE_REJECTED
    assert connect(f"{prefix}:m").has_rejected(request(endpoint, Mode.TOOL).answer.form)
    assert endpoint.has_rejected(endpoint.form(Mode.TOOL, {"type": "string"})) is others_too
    assert not endpoint.has_rejected(request(endpoint, Mode.JSON).answer.form)
    assert not connect(f"{prefix}:other").has_rejected(asked.answer.form)


def test_the_users_words_quoted_in_an_error_prove_nothing(fake, connect):
    fake.script(error(422, {"detail": [{"msg": "Field required", "input": "insufficient_quota, temperature"}]}))
    endpoint = connect("compatible:m")
    assert (endpoint.send(request(endpoint, Mode.JSON)).stop, len(fake.requests)) == (Stop.MODE_REJECTED, 1)


@pytest.mark.parametrize(
    ("response", "wait"),
    [
        (error(429, {}, retry_after="7"), 7),
        (error(503, {}, retry_after="7", retry_after_ms="250"), 0.25),
        (error(429, {}, retry_after="Thu, 01 Jan 1998 00:00:00 GMT"), 0),
        (error(429, {}, retry_after="1", retry_after_ms="0"), 1),
        (error(429, {}, retry_after="nan"), None),
        (error(429, {}, retry_after="soon"), None),
        (google(429, "RESOURCE_EXHAUSTED", QUOTA, {"retryDelay": "14s"}), 14),
    ],
)
def test_the_servers_wait_is_passed_on(fake, connect, response, wait):
    fake.script(response)
    endpoint = connect("gemini:m")
    assert endpoint.send(request(endpoint)).wait == wait


def test_a_wait_may_be_a_date(fake, connect):
    fake.script(error(429, {}, retry_after=formatdate(time.time() + 1000, usegmt=True)))
    endpoint = connect("compatible:m")
    assert 900 < endpoint.send(request(endpoint)).wait <= 1000
