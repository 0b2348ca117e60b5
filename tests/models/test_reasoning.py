import pytest
from hosted_rig import connect  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from loopback import Loopback, completion

from harness.core.errors import ModelError
from harness.models.chat import chat_model_for
from harness.models.reasoning import visible_text

# ruff: noqa: F811

FORMS = [
    "<think>{}</think>{}",
    "{}\n</think>\n\n{}",
    "<thought>{}</thought>{}",
    "<Thinking>\n{}\n</Thinking>\n{}",
    "<seed:think>{}</seed:think>{}",
    "[THINK]{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<reason>{}</reason>{}",
    "<|think|>{}<|/think|>{}",
    "<|inner_prefix|>{}<|inner_suffix|>{}",
    "Thinking...\n{}\n...done thinking.\n\n{}",
    '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> {}\n</details>\n{}',
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|begin_of_thought|>{}<|end_of_thought|>\n<|begin_of_solution|>{}<|end_of_solution|>",
    "<|channel|>analysis<|message|>{}<|end|>"
    "<|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "analysis{}assistantfinal{}",
    "analysis {} assistant final {}",
    "<|channel>thought\n{}<channel|>{}",
    "thought\n{}<channel|>{}",
    "<unused94>thought\n{}<unused95>{}",
    "Here is my thought process: {} Here is my response: {}",
    "<think>First `</think>`.</think><think>{}</think>{}",
    "{1}\n<reasoning>{0}</reasoning>",
]
WORDS = st.from_regex(r"[A-Za-z0-9]{1,6}( [a-z0-9]{1,6}){0,3}\.?", fullmatch=True)


@given(st.sampled_from(FORMS), WORDS, WORDS)
def test_only_the_answer_is_left(form, reasoning, answer):
    assert visible_text(form.format(reasoning, answer)) == answer


def test_every_form_is_stripped_on_both_ways_to_a_server(connect):
    with Loopback(lambda asked: FORMS[int(asked.prompt)].format("Not 8080?", "8443")) as server:
        model = connect(server.spec())
        for number in map(str, range(len(FORMS))):
            assert model(number) == chat_model_for(model).invoke(number).text == "8443"


@pytest.mark.parametrize(
    "reply",
    [
        "<thought>It may be 8443",
        "[THINK]8443[/THINK]",
        "<|channel|>analysis<|message|>8443<|end|>",
        "analysisWe need the port, 8443",
        "<|channel>thought\n8443",
        "thought\nThe notes say 8443.I do not know",
    ],
)
def test_reasoning_with_no_answer_that_can_be_told_from_it_is_an_error(reply):
    with pytest.raises(ModelError, match="reasoning"):
        visible_text(reply)


def test_gemmas_empty_thought_without_its_tokens_leaves_the_answer():
    assert visible_text("thought\nIt is version 3.12.") == "It is version 3.12."


@pytest.mark.parametrize(
    "answer",
    [
        "I think the analysis is final, said the assistant.",
        "analysis",
        "analysis of the final report",
        "analysisResult holds it",
        "thought experiments",
        "Use the <think> tag.",
        "It ends at `</think>`, then answers.",
        "Wrap it in <thought> and </thought> tags.",
        "It goes between <think>...</think>, always.",
        "Strip `<think>x</think>` first.",
        "The marker is [THINK].",
        "8443\n[Reasoning] The notes say so.",
    ],
)
def test_an_answer_that_only_mentions_reasoning_is_whole(answer):
    assert visible_text(answer) == answer
    assert visible_text(f"<think>Hm.</think>{answer}") == answer


def test_a_model_may_reason_and_then_only_call_a_tool(connect):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    with Loopback(completion("<think>8080?</think>", "tool_calls", tool_calls=[call])) as server:
        message = chat_model_for(connect(server.spec())).invoke("Which port?")
    assert (message.text, message.tool_calls[0]["name"]) == ("", "look")


def test_reasoning_inside_a_list_of_blocks_is_stripped(connect):
    with Loopback(completion([{"type": "text", "text": "[THINK]8080[/THINK]8443"}])) as server:
        assert chat_model_for(connect(server.spec())).invoke("Which port?").text == "8443"
