"""Why one task came out as it did."""

from pydantic import BaseModel

from harness.causes.replay import Replay
from harness.causes.search import Items, Search
from harness.errors import InputError
from harness.reports.escaping import markdown
from harness.runs.records import Episode, Hit


class Item(BaseModel):
    ids: list[str]  # the suite's; empty where the agent names no sources
    text: str

    @classmethod
    def of(cls, hit: Hit) -> "Item":
        return cls(ids=hit.sources, text=hit.line)

    def markdown(self) -> str:
        return markdown(f"{', '.join(self.ids) or '(no id)'}: {self.text}")


class Explanation(BaseModel):
    agent: str
    task: str
    passed: bool
    answer: str
    shown: int
    culprits: list[str]
    removed: list[Item]
    answer_without: str | None
    reader_calls: int

    def markdown(self) -> str:
        outcome, other = ("passed", "fails") if self.passed else ("failed", "passes")
        lines = [
            f"# {markdown(self.task)}, {markdown(self.agent)}",
            "",
            f"It {outcome}, answering “{markdown(self.answer)}”.",
        ]
        if self.answer_without is None:
            lines.append(f"No removal tried among the {self.shown} items shown changes that.")
        else:
            lines.append(
                f"Without {len(self.removed)} of the {self.shown} items shown it {other}, "
                f"answering “{markdown(self.answer_without)}”:\n"
            )
            lines += [f"- {item.markdown()}" for item in self.removed]
        return "\n".join([*lines, "", f"Reader calls: {self.reader_calls}."])


class Ablation:
    """One graded episode, with its reader's answers to subsets of what it was shown."""

    def __init__(self, replay: Replay, episode: Episode) -> None:
        if episode.grade is None:
            raise InputError(f"{episode.task} has no grade to explain: {episode.reason}")
        self.hits = [hit for hit in episode.hits if hit.shown]
        self.passed = episode.grade.passed
        self.search = Search(len(self.hits), self._flips)
        self._replay = replay
        self._episode = episode
        self._answers: dict[Items, str] = {}

    def culprits(self) -> list[int]:
        evidence = set(self._episode.spec.gold.evidence)
        good = (place for place, hit in enumerate(self.hits) if evidence.intersection(hit.sources))
        return self.search.smallest_removal(frozenset(good))

    def explanation(self) -> Explanation:
        places, episode = self.culprits(), self._episode
        removed = [Item.of(self.hits[place]) for place in places]
        return Explanation(
            agent=episode.agent,
            task=episode.task,
            passed=self.passed,
            answer=episode.answer or "",
            shown=len(self.hits),
            culprits=list(dict.fromkeys(id_ for item in removed for id_ in item.ids)),
            removed=removed,
            answer_without=self._answers.get(frozenset(range(len(self.hits))) - set(places)),
            reader_calls=len(self._answers),
        )

    def _flips(self, kept: Items) -> bool:
        hits = [self.hits[place] for place in sorted(kept)]
        self._answers[kept], passed = self._replay.answer(self._episode, hits)
        return passed != self.passed
