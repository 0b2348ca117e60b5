import time
from concurrent.futures import ThreadPoolExecutor

from harness.cache import Cache
from harness.models import open_backend
from harness.models.model import Calls, Model


def counting(asked):
    def model(prompt):
        asked.append(prompt)
        time.sleep(0.02)
        return f"reply {len(asked)}"

    return Calls(open_backend(model, workers=8), Cache())


def test_equal_calls_are_paid_for_once_but_each_repeat_is_its_own():
    calls = counting(asked := [])
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(Model(calls), ["same"] * 8)) == {"reply 1"}
    assert (Model(calls)("same"), Model(calls, repeat=1)("same")) == ("reply 1", "reply 2")
    assert len(asked) == 2


def test_a_reply_that_is_turned_down_is_not_cached():
    model = Model(counting([]))
    assert [model.reply("p", accept=lambda reply: False).text for _ in "12"] == [
        "reply 1",
        "reply 2",
    ]
