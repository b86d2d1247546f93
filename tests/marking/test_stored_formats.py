"""Golden tests of the marking JSON. gdlab 1.3 produced the data in stored_formats.json."""

import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from gdlab.marking.actions import MarkingAction
from gdlab.marking.repository import ManualGrade
from gdlab.marking.rubric import MarkingDecision, RubricItem
from gdlab.marking.serialization import from_json, to_json

GOLDEN = json.loads(Path(__file__).with_name("stored_formats.json").read_text())
STORED_VALUES = {
    RubricItem: [item for items in GOLDEN["gdlab_rubric.lines"] for item in items],
    MarkingDecision: GOLDEN["gdlab_decision.decision"],
    ManualGrade: [grade for grades in GOLDEN["gdlab_action.before"] for grade in grades.values()],
}
QUEUED_ACTIONS = GOLDEN["actions_request"]["actions"]


@pytest.mark.parametrize("schema_type", STORED_VALUES)
def test_to_json_reproduces_stored_json(schema_type):
    values = STORED_VALUES[schema_type]
    assert values and [to_json(from_json(schema_type, value)) for value in values] == values


def test_from_json_parses_actions_queued_in_browser_storage():
    actions = from_json(list[MarkingAction], QUEUED_ACTIONS)
    assert [action.kind for action in actions] == ["mark", "mark", "undo", "flag"]
    assert actions[0].decision == MarkingDecision(["guide-1", "added"], None, "Über $x$")
    assert actions[1].versions["cat"][1] == actions[0].id
    assert actions[2].undone_action_id == actions[1].id


@pytest.mark.parametrize(
    "changes", [{"kind": "delete"}, {"points": "half"}, {"seen": {"cat": []}}, {"unknown": 1}]
)
def test_from_json_rejects_invalid_action(changes):
    with pytest.raises(ValidationError):
        from_json(MarkingAction, QUEUED_ACTIONS[0] | changes)


def test_from_json_accepts_lone_surrogate_in_note():
    # A rejected request would stay in the page's outbox and block all later actions.
    assert from_json(MarkingDecision, {"note": "\ud83d"}).note == "\ud83d"
