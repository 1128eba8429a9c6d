"""What each decoder takes, as data. Where a vendor's documents are silent, the narrower reading is chosen."""

import sys
from dataclasses import dataclass, replace

_UNLIMITED = sys.maxsize
_DATES = frozenset({"date", "time", "date-time"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    """The part of JSON Schema that one decoder honours."""

    name: str
    strict: bool = False
    """A vendor's strict subset, in which a reference stands alone."""
    decodes: bool = True
    """False where only the model reads the schema, so that nothing in it needs to change."""
    object_root: bool = False
    optional_keys: bool = True
    required_first: bool = False
    """Its decoder writes required keys first, so a model that follows the schema's order skips the others."""
    open_maps: bool = True
    tuples: bool = False
    references: bool = True
    recursion: bool = True
    type_lists: bool = False
    boolean_enums: bool = True
    formats: frozenset[str] = frozenset()
    patterns: bool = False
    quoted: bool = False
    reserved_keys: frozenset[str] = frozenset()
    max_depth: int = 30
    """Objects and arrays inside one another, within one definition."""
    max_properties: int = _UNLIMITED
    max_optional: int = _UNLIMITED
    max_unions: int = _UNLIMITED
    max_branches: int = _UNLIMITED
    max_enum_values: int = _UNLIMITED
    max_long_enum_characters: int = _UNLIMITED
    """In one enum of more than 250 values."""
    max_name_characters: int = _UNLIMITED
    """In all keys, names of definitions and enum values."""
    max_bytes: int = _UNLIMITED


OPENAI = Dialect(
    name="openai",
    strict=True,
    object_root=True,
    optional_keys=False,
    open_maps=False,
    type_lists=True,
    formats=_DATES,
    patterns=True,
    max_depth=10,
    max_properties=5_000,
    max_enum_values=1_000,
    max_long_enum_characters=15_000,
    max_name_characters=120_000,
)
AZURE = replace(OPENAI, name="azure", formats=frozenset(), patterns=False, max_depth=5, max_properties=100)
DEEPSEEK = Dialect(name="deepseek", strict=True, object_root=True, optional_keys=False, open_maps=False, patterns=True)
ANTHROPIC = Dialect(
    name="anthropic",
    strict=True,
    object_root=True,
    required_first=True,  # Anthropic's rules for schemas, up to Claude 5.5
    open_maps=False,
    recursion=False,
    formats=_DATES,
    patterns=True,
    max_optional=24,
    max_unions=16,
)
# Gemini unrolls recursion to a limited depth, which would shut out deeper values.
GEMINI = Dialect(name="gemini", strict=True, tuples=True, recursion=False, boolean_enums=False, formats=_DATES)
KIMI = Dialect(
    name="kimi",
    strict=True,
    object_root=True,
    reserved_keys=frozenset({"required", "anyOf", "additionalProperties", "$ref", "$defs"}),
    max_properties=3_000,
    max_branches=500,
    max_enum_values=1_000,
    max_bytes=120_000,
)

# llama.cpp's `time` and `date-time` allow a fraction of exactly three digits, so those go as patterns.
LLAMACPP = Dialect(name="llamacpp", type_lists=True, formats=frozenset({"date"}), patterns=True)
GENERIC = replace(LLAMACPP, name="generic")
INLINED = replace(GENERIC, name="inlined", references=False, recursion=False, type_lists=False)
VLLM = replace(GENERIC, name="vllm", tuples=True, formats=_DATES)
LLGUIDANCE = replace(VLLM, name="llguidance", quoted=True)
OLLAMA_TOOLS = Dialect(name="ollama-tools", object_root=True, references=False, recursion=False)
PLAIN = Dialect(name="plain", decodes=False)
