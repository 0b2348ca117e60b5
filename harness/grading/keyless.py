"""The judges that need no key, by name."""

from harness.cache import Cache
from harness.grading.local import LocalVoter, StanceVoter
from harness.grading.match import MatchVoter
from harness.grading.voter import Voter

KEYLESS = {
    "match": "the answer appears as whole words, and no stale value does",
    "stance": "as local, without the model",
    "local": "what the answer commits to, compared as a typed value; a small model for free text",
}


def keyless_voter(name: str, cache: Cache) -> Voter:
    if name == "local":
        return LocalVoter(cache)
    return MatchVoter() if name == "match" else StanceVoter()
