"""What recall found of a task's evidence, and how far that evidence got."""

from collections.abc import Callable, Iterable, Sequence

from harness.runs.records import Hit, Recall, Retrieval
from harness.scenario import Task
from harness.text import fold, folded_mentions, mentions
from harness.timeline import Timeline


class Evidence:
    """One task's evidence, to hold against what an agent kept, recalled or was shown."""

    def __init__(self, task: Task, timeline: Timeline) -> None:
        self._gold = gold = task.gold
        self._timeline = timeline
        self._ids = set(gold.evidence)
        self._originals = {memory.id: memory.text for memory in timeline.pick(self._ids, task)}
        wanted = [] if gold.unanswerable else gold.parts or [gold.answer or ""]
        # Values that the evidence states outright can be followed through a summary.
        text = fold("\n".join(self._originals.values())) or timeline.folded_text
        self._values = [value for value in wanted if folded_mentions(text, value)]
        # Copies of a value cover for each other, but not for the evidence that leads to it.
        self._links = {
            id_
            for id_, original in self._originals.items()
            if not any(mentions(original, value) for value in self._values)
        }

    def measure(
        self,
        recalls: Sequence[Recall],
        recall_at: Sequence[int] = (),
        kept: Callable[[], Sequence[Hit] | None] | None = None,
    ) -> Retrieval:
        """`kept` gives all that the agent holds, and is asked only when recall fell short."""
        hits = [hit for recall in recalls for hit in recall.hits]
        found = [hit for hit in hits if not hit.pinned]
        shown = [
            hit.model_copy(update={"text": hit.shown}) if hit.cut_chars else hit
            for hit in hits
            if hit.shown
        ]
        retrieval = Retrieval(
            fired=bool(hits),
            suppressed=not found and any(recall.suppressed for recall in recalls),
            hits=len(found),
            cited=len(_sources(found)),
            over_k=sum(recall.over_k for recall in recalls),
            cut=sum(hit.cut_chars > 0 for hit in hits),
            foreign=sum(recall.foreign for recall in recalls),
            injected_chars=sum(recall.injected_chars for recall in recalls),
            injected_tokens=sum(recall.injected_tokens for recall in recalls),
            evidence_recalled=self._carried_by(hits),
            evidence_shown=self._carried_by(shown),
            stale_recalled=self._stale_among(hits),
            stale_shown=self._stale_among(shown),
            metrics=self._shadow_metrics(recalls),
        )
        if retrieval.evidence_recalled:
            retrieval.evidence_kept = True
        elif kept and retrieval.evidence_recalled is False and (everything := kept()) is not None:
            retrieval.evidence_kept = self._carried_by(everything)
        if self._gold.unanswerable:
            return retrieval
        if not (self._ids or self._gold.evidence_sessions):
            retrieval.unmeasured = "no evidence"
        elif _untraceable(hits):
            retrieval.unmeasured = "no source ids"
        else:
            retrieval.metrics |= self._recall_metrics(_sources(hits))
            for k in recall_at:
                top = _sources(hit for recall in recalls for hit in _top(recall.hits, k))
                retrieval.metrics |= {f"{n}@{k}": v for n, v in self._recall_metrics(top).items()}
        return retrieval

    def _recall_metrics(self, found: set[str]) -> dict[str, float]:
        metrics: dict[str, float] = {}
        if self._ids:
            metrics["recall_flat"] = len(self._ids & found) / len(self._ids)
            metrics["recall_all"] = self._ids <= found
            metrics["recall_any"] = bool(self._ids & found)
        if sessions := set(self._gold.evidence_sessions):
            reached = sessions & self._timeline.sessions_of(found)
            metrics["recall_session"] = len(reached) / len(sessions)
        if sets := [
            [id_ in found for id_ in each.ids] for each in self._gold.evidence_sets if each.ids
        ]:
            for over_sets in (all, any):
                for within in (all, any):
                    name = f"recall_{over_sets.__name__}_{within.__name__}"
                    metrics[name] = over_sets(map(within, sets))
        return {name: float(value) for name, value in metrics.items()}

    def _shadow_metrics(self, recalls: Sequence[Recall]) -> dict[str, float]:
        shadowed = [recall for recall in recalls if recall.shadow_hits is not None]
        if not shadowed:
            return {}
        ours = [hit for hit in shadowed[0].hits if not hit.pinned]
        metrics = {"shadow_top1_agreement": float(_same_top(ours, shadowed[0].shadow_hits or []))}
        theirs = [hit for recall in shadowed for hit in recall.shadow_hits or []]
        if self._ids and not self._gold.unanswerable and not _untraceable(theirs):
            found = _sources([*theirs, *_top(shadowed[0].hits, 0)])
            metrics["shadow_recall_flat"] = self._recall_metrics(found)["recall_flat"]
        return metrics

    def _carried_by(self, hits: Sequence[Hit]) -> bool | None:
        """Whether these hits hold what the task needs. None where they expose too little."""
        if self._ids:  # an item that names no sources may come from anything
            hits = [hit for hit in hits if not hit.sources or not self._ids.isdisjoint(hit.sources)]
        traceable = all(hit.sources for hit in hits)
        if self._values:
            if not all(any(mentions(hit.text, value) for hit in hits) for value in self._values):
                return False
            if traceable and not self._links <= _sources(hits):
                return False
            return True if len(self._values) >= len(self._gold.parts) else None
        if not self._ids:
            return None
        if traceable and not self._ids <= _sources(hits):
            return False
        # A rewrite that cites the evidence may or may not have kept what matters in it.
        verbatim = all(any(text in hit.text for hit in hits) for text in self._originals.values())
        return (verbatim and bool(self._originals)) or None

    def _stale_among(self, hits: Sequence[Hit]) -> bool | None:
        stale_ids, gold = set(self._gold.stale_evidence), self._gold
        if stale_ids and not _untraceable(hits):
            return not stale_ids.isdisjoint(_sources(hits))
        if gold.stale:
            return any(mentions(hit.text, value) for hit in hits for value in gold.stale)
        return None


def _sources(hits: Iterable[Hit]) -> set[str]:
    return {id_ for hit in hits for id_ in hit.sources}


def _top(hits: Sequence[Hit], k: int) -> Sequence[Hit]:
    return hits[: k + sum(hit.pinned for hit in hits)]


def _untraceable(hits: Sequence[Hit]) -> bool:
    found = [hit for hit in hits if not hit.pinned]
    return bool(found) and not _sources(found)


def _same_top(ours: Sequence[Hit], theirs: Sequence[Hit]) -> bool:
    if not (ours and theirs):
        return not (ours or theirs)
    return ours[0].text == theirs[0].text or not set(ours[0].sources).isdisjoint(theirs[0].sources)
