"""When two JSON values are the same."""

from decimal import Decimal

from surefit.base.jsontext import Json


def same(a: Json, b: Json) -> bool:
    """Equality as JSON means it, at any depth: 3 equals 3.0, true is not 1, and key order is free."""
    pairs = [(a, b)]
    while pairs:
        match pairs.pop():
            case dict() as left, dict() as right:
                if left.keys() != right.keys():
                    return False
                pairs.extend((value, right[key]) for key, value in left.items())
            case list() as left, list() as right:
                if len(left) != len(right):
                    return False
                pairs.extend(zip(left, right, strict=True))
            case (Decimal() as digits, float() as binary) | (float() as binary, Decimal() as digits):
                if digits != Decimal(repr(binary)):
                    return False
            case left, right:
                if left != right or isinstance(left, bool) != isinstance(right, bool):
                    return False
    return True
