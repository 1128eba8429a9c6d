"""How providers word their errors, in lower case. As of December 2026.

The sources are the vendors' documents and SDKs, unless a line says "recorded" (responses kept in public projects'
tests) or "reported" (quoted by users in public issues or in other clients).
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


NO_CREDIT = _any_of(
    r"insufficient_quota|billing_hard_limit|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)",  # OpenAI
    r"credit balance is too low|you have reached your specified|billing_error",  # Anthropic
    r"exceeded_current_quota_error",  # Kimi
    r'quotaid": "[^"]*perday|failed_precondition',  # Gemini
    r"arrearage|freetieronly|billoverdue|commoditynotpurchased|budgetlimitexceeded|free (allocated )?quota",  # Qwen
    r"code=(1113|1304|130[89]|131[013-9]|132[01])\b",  # GLM
    r"insufficient[ _](balance|credit)|balance is insufficient|accountoverdue",  # MiniMax, Doubao; reported
    r"余额不足|欠费",
)
BAD_KEY_OR_MODEL = _any_of(
    r"api_key_invalid|invalid_api_key|model_not_found|deploymentnotfound|code=1211\b",  # Gemini, OpenAI, Azure, GLM
    r"(incorrect|invalid) ?api[ -]?key|model not exist|not a valid model|(unknown|invalid|no such) model\b",  # recorded
    r"\bmodel( \S+)? (does not exist|(was |is )?not found)|supported api model names are",  # recorded
    r"model identifier is invalid",  # Bedrock; reported
)
FILTER = _any_of(
    r"content_filter|content_policy_violation|invalid_prompt|bio_policy|misalignment_policy_violation",  # OpenAI, Azure
    r"content exists risk|data_?inspection_?failed|considered high risk|code=1301\b",  # DeepSeek, Qwen, Kimi, GLM
    r'"flagged_input"|"reasons"|"error_type": "refusal"',  # OpenRouter
    r"(in|out)put new_sensitive|sensitivecontentdetected",  # MiniMax, Doubao; reported
)
OVERFLOW = _any_of(
    r"context_length_exceeded|exceed_context_size|maximum context length|code=1261\b",  # OpenAI, llama.cpp, vLLM, GLM
    r"prompt (is )?too long|too_many_prompt_tokens",  # Anthropic, Ollama Cloud, Perplexity; recorded
    r"exceeds the maximum number of tokens|range of input length|exceeded model token limit",  # Gemini, Qwen, Kimi
    r"(exceeds?|longer than|greater than) (the )?(model's |available |maximum )*context",  # also LM Studio; reported
    r"maximum prompt length|reduce the length of the messages",  # xAI, Groq; reported
    r"context window exceeds limit|input is too long",  # MiniMax, Bedrock; reported
    r"when context the overflows",  # LM Studio, in these words; reported
)
ABOVE_THE_RATE = _any_of(r"request too large for")
"""One request is more than a minute's allowance, so waiting cannot help. OpenAI and Groq; reported."""
CUT = _any_of(r"could not finish the message because max_tokens")  # OpenAI, Azure; reported
MISFIT = _any_of(
    r"code=(tool_use_failed|json_validate_failed|output_parse_failed)",  # Groq; the first recorded, the others reported
    r"error parsing tool call",  # Ollama; reported
)
SCHEMA = _any_of(
    r"invalid (json[ _])?schema|schema is too complex|grammar is too large|too many states|not a valid moonshot",
    r"not supported by xgrammar|failed to (transform json schema|parse grammar)|schema conversion failed",
    r"(format|input_|custom)\.?schema\b|parameters with union types|too many optional parameters",
    r"custom: for '\w+' type",  # Anthropic; recorded
    r"\b(anyof|oneof|allof|additionalproperties|prefixitems)\b|\$ref|\$defs",
)
_FEATURE = r"(response_format|json_schema|json_object|json mode|output_config|tool_choice|tool choice|\btools\b)"
_UNSUPPORTED = r"(not supported|unsupported|not support|unavailable|unrecognized|unknown|not permitted|not enabled)"
MODE = _any_of(
    rf"{_FEATURE}.{{0,80}}{_UNSUPPORTED}|{_UNSUPPORTED}.{{0,40}}{_FEATURE}",
    r"tool_choice forces tool use|incompatible with thinking enabled|tool choice must be auto|invalid format",
    r"response mime type.{0,40}unsupported|function calling is not enabled|not support (output format|tool use)",
    r"--tool-call-parser|--enable-auto-tool-choice|requires --jinja|cannot be combined with response_format",
)
TOOLS_NEED_RESPONSES = _any_of(r"function tools.{0,60} not supported|tools.{0,120}/v1/responses")  # Azure; reported
NO_ROUTE = _any_of(r"constraint_filtered|no endpoints found that")  # OpenRouter
BAD_REQUEST = _any_of(r"image input is not supported|cannot make get request|cannot use both json_schema")
"""llama.cpp gives these the status 500; recorded."""
BAD_IMAGE = _any_of(
    r"invalid_image|image_too_large|image_parse_error|failed to load image",  # OpenAI, llama.cpp; recorded
    r"(could not|unable to) process (input )?image|image (dimensions? )?exceeds?",  # Anthropic, Gemini; reported
)
NO_IMAGES = _any_of(
    r"image[ _](input|url|content)|mmproj",  # llama.cpp, DeepSeek, recorded; OpenAI, OpenRouter, Ollama, reported
    r"(?<![\w-])(multi-?modal|vision|vlm)(?![\w-])",  # but not in a model's name; reported
    r"not support images?|at most 0 image|content must be a string",  # reported
)
STATUSES = {
    429: _any_of(r"rate[ _]?limit|resource_exhausted|too many requests|throttl|qps|限流|频率"),
    401: _any_of(
        r"authenticat|unauthori|authorized_error|login fail|token (is |has )?(invalid|expired|unusable)|令牌|鉴权"
    ),
    403: _any_of(r"permission_error"),
    404: _any_of(r"not_found_error"),
    400: _any_of(r"invalid_request_error|invalid param"),
}
"""For an error inside a 200 that names no status."""
