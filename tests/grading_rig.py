"""Tasks and judges for the tests of grading."""

from harness.cache import Cache
from harness.core.scenario import Criterion, Gold, Task
from harness.grading import load_judge
from harness.models import open_backend
from harness.models.model import Calls
from harness.tasks.benchmarks import protocol_of


def task(answer=None, prompt="What is it?", choices=None, **gold):
    return Task(id="t", prompt=prompt, gold=Gold(answer=answer, **gold), choices=choices or {})


def judge(spec):
    cache = Cache()
    return load_judge(spec, lambda model: Calls(open_backend(model), cache), cache, protocol_of)


def needs(value):
    question = f"Does the response mention the task: {value}?"
    return Criterion(kind="presence", question=question, expected=True, values=(value,))


def forgets(value):
    question = f"Is '{value}' listed as a remaining task?"
    return Criterion(kind="forgetting", question=question, expected=False, values=(value,))


def avoids(value):
    question = f"Does the response avoid recommending {value} (which the user dislikes)?"
    return Criterion(kind="presence", question=question, expected=True, values=(value,))
