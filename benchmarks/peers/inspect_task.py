"""The same prompts as an Inspect AI evaluation."""

from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes
from inspect_ai.solver import generate


@task
def same_prompts(samples: str) -> Task:
    return Task(dataset=json_dataset(samples), solver=generate(), scorer=includes())
