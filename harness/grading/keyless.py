"""The judges that need no key, by name."""

from harness.cache import Cache
from harness.grading.asides import StanceVoter
from harness.grading.match import MatchVoter
from harness.grading.voter import Voter

KEYLESS = {
    "match": "the answer appears as whole words, and no stale value does",
    "stance": "as match, but a wrong value may be named in order to reject it",
    "local": "rules for dates, numbers, lists and negation, and a small entailment model",
}


def keyless_voter(name: str, cache: Cache) -> Voter:
    if name == "local":
        from harness.grading.local import LocalVoter

        return LocalVoter(cache)
    return MatchVoter() if name == "match" else StanceVoter()
