"""What every form owes to every valid value."""

from dataclasses import replace

import jsonschema_rs

from surefit import dialects
from surefit.decide.prompt import ABSTENTION_SCHEMA
from surefit.schema import embed, subschemas
from tests.dialects.subsets import assert_within_subset

DECODING = [value for value in vars(dialects).values() if isinstance(value, dialects.Dialect) and value.decodes]
DECODING.append(replace(dialects.LLGUIDANCE, name="every-key", optional_keys=False))
BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
BOUNDS |= {"minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"}


def with_abstention(outline):
    definitions = {}
    return {"anyOf": [embed(outline, definitions), ABSTENTION_SCHEMA], "$defs": definitions}


def is_same(value, restored, may_add_null):
    """Equal, types included. A key whose default is null may come back as null."""
    if isinstance(value, dict) and isinstance(restored, dict):
        return value.keys() <= restored.keys() and all(
            is_same(value[key], item, may_add_null) if key in value else may_add_null and item is None
            for key, item in restored.items()
        )
    if isinstance(value, list) and isinstance(restored, list):
        return len(value) == len(restored) and all(
            is_same(*pair, may_add_null) for pair in zip(value, restored, strict=True)
        )
    return type(value) is type(restored) and value == restored


def assert_faithful(form, dialect, contract, values):
    if dialect.strict:
        assert_within_subset(form.schema, dialect.name)
    assert form.strict is dialect.strict
    assert all(BOUNDS.isdisjoint(node) for node in subschemas(form.schema))
    decoder = jsonschema_rs.validator_for(form.schema, validate_formats=True)
    has_null_default = any(node.get("default", 0) is None for node in subschemas(contract.outline))
    for value in values:
        sent = form.express(value)
        restored = form.restore(sent)
        assert decoder.is_valid(sent), (value, sent)
        assert is_same(value, restored, has_null_default), (value, restored)
        assert contract.fits(restored), (value, restored)
        assert sent == restored or not contract.fits(sent), f"{sent} has two valid readings"
