import copy

import pytest

from onbeat.protocols.arguments import mend_arguments

TEXTS = {"type": "array", "items": {"type": "string"}}
SCHEMA = {
    "type": "object",
    "required": ["name"],
    "properties": {
        "name": {"type": "string"},
        "note": {"type": "string"},
        "limit": {"type": "integer"},
        "until": {"type": ["integer", "null"]},
        "tags": TEXTS,
        "either": {"anyOf": [{"type": "string"}, TEXTS]},
        "free": {"type": "object"},
        "steps": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Step"}}, {"type": "null"}]},
    },
    "$defs": {"Step": {"type": "object", "properties": {"tags": TEXTS, "next": {"$ref": "#/$defs/Step"}}}},
}


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"tags": '["a"]', "free": ' {"k": null}'}, {"tags": ["a"], "free": {"k": None}}),
        ({"steps": '["{\\"tags\\": \\"[]\\"}"]'}, {"steps": [{"tags": []}]}),
        ({"steps": [{"next": {"next": None, "tags": '["b"]'}}]}, {"steps": [{"next": {"tags": ["b"]}}]}),
        ({"note": None, "limit": "", "tags": {}}, {}),
    ],
)
def test_a_slip_with_one_reading_is_mended(sent, meant):
    before = copy.deepcopy(sent)
    assert mend_arguments(sent, SCHEMA) == meant
    assert sent == before


@pytest.mark.parametrize(
    "sent",
    [
        {"name": '["a"]', "either": '["a"]', "free": {"k": "[1]"}, "unknown": None},
        {"name": None, "until": None, "note": "", "limit": 0, "tags": []},
        {"tags": '{"a": 1}', "free": "{", "steps": "[" * 100_000},
    ],
)
def test_anything_else_is_left_for_validation(sent):
    assert mend_arguments(sent, SCHEMA) == sent


def test_blanks_can_be_dropped_where_they_mean_nothing():
    sent = {"name": "", "note": "", "until": None, "tags": "[]", "limit": 0, "free": {"k": ""}}
    assert mend_arguments(sent, SCHEMA, drop_blanks=True) == {"name": "", "limit": 0, "free": {"k": ""}}


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"properties": 3, "anyOf": [True]}, {"$ref": "other.json#/a"}])
def test_a_schema_that_cannot_be_read_changes_nothing(schema):
    assert mend_arguments({"a": "[1]", "b": None}, schema) == {"a": "[1]", "b": None}
