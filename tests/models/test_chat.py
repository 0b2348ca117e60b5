import os
import subprocess
import sys

import pytest
from hosted_rig import connect, in_turn  # noqa: F401
from langchain.agents import create_agent
from loopback import FAULTS, Loopback, ToolCall, completion

from harness.cache import Cache
from harness.core.errors import InputError, ModelError
from harness.models import open_backend
from harness.models.chat import chat_model_for
from harness.models.model import Calls, Model

# ruff: noqa: F811


def double(number: int) -> str:
    """Doubles a number."""
    return str(2 * number)


def use_the_tool(asked):
    last = asked.messages[-1]
    return last["content"] if last["role"] == "tool" else ToolCall("double", {"number": 21})


def run_agent(model):
    agent = create_agent(chat_model_for(model), [double])
    return agent.invoke({"messages": "twice 21"})["messages"][-1].text


def test_a_tool_loop_is_retried_counted_and_cached(connect):
    faults = in_turn(FAULTS["rate_limit"], None, FAULTS["disconnect"], None)
    with Loopback(lambda asked: faults(asked) or use_the_tool(asked)) as server:
        model = connect(server.spec())
        assert run_agent(model) == "42"
        assert (model.usage.calls, model.usage.input, len(server.requests)) == (2, 5, 4)
        assert run_agent(model) == "42"
        assert len(server.requests) == 4


def test_a_model_may_fall_silent_after_its_tools(connect):
    with Loopback(in_turn(ToolCall("double", {"number": 1}), FAULTS["empty"])) as server:
        assert run_agent(connect(server.spec())) == ""


def test_a_broken_tool_call_is_asked_for_again_and_then_an_error(connect):
    call = {"id": "1", "type": "function", "function": {"name": "double", "arguments": "{n"}}
    with Loopback(completion(None, "tool_calls", tool_calls=[call])) as server:
        model = connect(server.spec())
        with pytest.raises(ModelError, match="not JSON"):
            run_agent(model)
        assert len(server.requests) == 2
        server.script = use_the_tool
        assert run_agent(model) == "42"


def test_a_model_without_tools_chats_but_refuses_to_bind_them():
    chat = chat_model_for(Model(Calls(open_backend(lambda prompt: prompt.upper()), Cache())))
    assert chat.invoke([("system", "be loud"), ("user", "hello")]).text == "BE LOUD\n\nHELLO"
    with pytest.raises(InputError, match="can call tools"):
        chat.bind_tools([double])


def test_ambient_tracing_sends_nothing():
    with Loopback("Paris") as server, Loopback(completion("")) as collector:
        program = f"""
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.langchain import wait_for_all_tracers
from harness.core.options import Options
from harness.engine.runtime import Runtime
from harness.models.chat import chat_model_for
from harness.models.model import Model

RunnableLambda(str).invoke("control")
wait_for_all_tracers()
input("traced\\n")
chat_model_for(Runtime(Options(model={server.spec()!r})).model()).invoke("private")
RunnableLambda(str).invoke("private")
wait_for_all_tracers()
"""
        ambient = {
            "LANGSMITH_TRACING": "true",
            "LANGSMITH_API_KEY": "made-up",
            "LANGSMITH_ENDPOINT": collector.root,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            [sys.executable, "-c", program], env=os.environ | ambient, **pipes
        ) as child:
            child.stdout.readline()
            from_the_control = len(collector.requests)
            child.communicate(b"\n")
    assert (child.returncode, len(server.requests)) == (0, 1)
    assert len(collector.requests) == from_the_control > 0


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        (None, None),
        ("any", "required"),
        ("double", {"type": "function", "function": {"name": "double"}}),
    ],
)
def test_a_choice_of_tool_is_sent_and_a_call_may_have_no_arguments(connect, choice, sent):
    call = {"id": "1", "type": "function", "function": {"name": "double", "arguments": ""}}
    with Loopback(completion(None, "tool_calls", tool_calls=[call])) as server:
        chat = chat_model_for(connect(server.spec())).bind_tools([double], tool_choice=choice)
        assert chat.invoke("Go").tool_calls[0]["args"] == {}
    assert server.requests[0].body.get("tool_choice") == sent
