"""Judges, which turn an answer into a grade without knowing its agent or arm."""

import re
from collections.abc import Callable, Sequence
from typing import cast

from harness.cache import Cache
from harness.core.errors import InputError, unknown
from harness.core.options import JudgeSpec, ModelSpec
from harness.grading.grader import Grader, GradingFunction, is_grader
from harness.grading.judge import Judge, Member
from harness.grading.local import LocalVoter, StanceVoter
from harness.grading.match import MatchVoter
from harness.grading.voter import Protocols
from harness.models.model import Calls

KEYLESS = {
    "match": "the answer appears as whole words, and no stale value does",
    "stance": "as local, without the model",
    "local": "what the answer commits to, compared as a typed value; a small model for free text",
}
JUDGES = KEYLESS | {
    "provider:name": "any language model, such as openai:gpt-4o-mini or hf:NAME",
    "FILE.py:FUNCTION": "your own function(task, answer), which may give metrics too",
    "a+b+c": "the majority of several judges",
}

MemberSpec = ModelSpec | GradingFunction

# Only before a judge's name, since a model's options may hold these signs too.
_BETWEEN_JUDGES = re.compile(
    rf"\s*[+,]\s*(?=(?:{'|'.join(KEYLESS)})\b|[A-Za-z][\w-]*:|[^+,?&=]*\.py:)"
)


def load_judge(
    spec: JudgeSpec,
    open_model: Callable[[ModelSpec], Calls],
    cache: Cache,
    protocol_of: Protocols,
) -> Judge:
    """The judge that `spec` names, or the majority of several. No weights are loaded yet."""
    members: Sequence[MemberSpec]
    if isinstance(spec, str):
        members = _BETWEEN_JUDGES.split(spec.strip())
    else:
        members = [spec] if callable(spec) else spec
    if len(members) % 2 == 0:
        raise InputError(f"a majority needs an odd number of judges, not {len(members)}")
    if any(members.count(member) > 1 for member in members):
        raise InputError("a judge is named twice, and would only cast the same vote again")
    seated = [_load(each, seat, open_model, cache) for seat, each in enumerate(members)]
    return Judge(seated, protocol_of)


def _load(
    spec: MemberSpec, seat: int, open_model: Callable[[ModelSpec], Calls], cache: Cache
) -> Member:
    if is_grader(spec):
        return Grader(cast(str | GradingFunction, spec))
    if callable(spec) or ":" in spec:
        from harness.grading.llm import ModelVoter

        return ModelVoter(
            open_model(cast(ModelSpec, spec)), seat, one_word=str(spec).startswith("hf:")
        )
    if spec == "local":
        return LocalVoter(cache)
    if spec in KEYLESS:
        return MatchVoter() if spec == "match" else StanceVoter()
    raise unknown("judge", spec, JUDGES)
