"""Schemas rewritten into what each decoder takes, and values mapped there and back without loss."""

from surefit.dialects.catalog import (
    ANTHROPIC,
    AZURE,
    DEEPSEEK,
    GEMINI,
    GENERIC,
    INLINED,
    KIMI,
    LLAMACPP,
    LLGUIDANCE,
    OLLAMA_TOOLS,
    OPENAI,
    PLAIN,
    VLLM,
    Dialect,
)
from surefit.dialects.forms import adapt

__all__ = [
    "ANTHROPIC",
    "AZURE",
    "DEEPSEEK",
    "GEMINI",
    "GENERIC",
    "INLINED",
    "KIMI",
    "LLAMACPP",
    "LLGUIDANCE",
    "OLLAMA_TOOLS",
    "OPENAI",
    "PLAIN",
    "VLLM",
    "Dialect",
    "adapt",
]
