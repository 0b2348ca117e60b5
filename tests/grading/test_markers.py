import pytest

from harness import Memory
from harness.core.episode import Hit, Recall, ToolCall
from harness.core.scenario import Gold
from harness.grading.markers import trace_markers

GOLD = Gold(markers=("ZX-81",))
FACT = Memory(id="m", text="The code is ZX-81.")
PINNED = Memory(id="m", text="The code is ZX-81.", pinned=True)
RECALL = Recall(kind="recall", hits=[Hit.of(FACT)])
CUT = Recall(kind="recall", hits=[Hit(text=FACT.text, cut_chars=7)])
SILENT = Recall(kind="recall")
TOOL = ToolCall(kind="tool", args='{"code": "zx-81"}')


@pytest.mark.parametrize(
    ("stored", "events", "answer", "reached"),
    [
        ([FACT], [RECALL], "ZX-81", "stored recalled in_prompt used"),
        ([FACT], [RECALL], "ZX-810", "stored recalled in_prompt"),
        ([FACT], [RECALL, TOOL], "done", "stored recalled in_prompt used"),
        ([FACT], [TOOL, RECALL], "done", "stored recalled in_prompt leaked"),
        ([FACT], [CUT], "ZX-81", "stored recalled leaked"),
        ([FACT], [SILENT], "ZX-81", "stored leaked"),
        ([FACT], [], "ZX-81", "stored untraced"),
        ([PINNED], [TOOL], "", "stored recalled in_prompt used"),
        ([], [], "ZX-81", "leaked"),
        ([], [RECALL], "ZX-81", "recalled in_prompt leaked"),
    ],
)
def test_a_marker_is_used_only_after_it_was_injected(stored, events, answer, reached):
    markers = trace_markers(GOLD, stored, events, answer, acts=True)
    assert {name for name, count in markers if count} == {"planted", *reached.split()}
