from surefit.schema import embed, normalize


def test_an_old_draft_is_respelt():
    old = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "definitions": {"n": {"id": "#n", "minimum": 0, "exclusiveMinimum": True}, "unused": {}},
        "items": [{"$ref": "#n", "maximum": 1, "description": "kept"}],
        "additionalItems": False,
    }
    assert normalize(old) == {
        "prefixItems": [{"$ref": "#/$defs/n", "description": "kept"}],
        "items": False,
        "$defs": {"n": {"exclusiveMinimum": 0}},
    }


def test_a_reference_to_the_root_survives_embedding():
    definitions = {"Item": {"type": "null"}}
    tree = embed(normalize({"properties": {"id": {"$ref": "#"}}}), definitions)
    assert tree == {"properties": {"id": {"$ref": "#/$defs/Item_"}}}
    assert definitions == {"Item": {"type": "null"}, "Item_": tree}
