"""How time and memory grow with the input."""

import json
import random
from collections.abc import Iterator
from statistics import fmean

from bench import KEEP, Bench, Row, sentence

from harness.runs.folder import RunFolder
from harness.tasks import load_suite

_USUAL = {"scenarios": 50, "memories": 50, "tasks": 10}


def tenfold(bench: Bench) -> Iterator[Row]:
    """`flat` on Chroma with the real embedder, and a reader that answers at once."""
    with bench.server(delay=0) as url:
        options = ["--agent", "flat", "--no-cache", "--model", f"openai:m?base_url={url}"]
        usual = bench.harness("run", bench.suite(**_USUAL), *options)
        for name, size in _USUAL.items():
            large = bench.harness("run", bench.suite(**_USUAL | {name: 10 * size}), *options)
            ratio = f"{large.seconds / usual.seconds:.1f} times as long"
            yield f"{10 * size} {name}", str(large), f"{size} {name}: {usual}", ratio


def gigabyte(bench: Bench) -> Iterator[Row]:
    chance, path = random.Random(0), bench.folder / "longmemeval.json"
    sessions = [
        [
            {"role": "user", "content": sentence(chance, 60), "has_answer": s + t == 0}
            for t in range(10)
        ]
        for s in range(500)
    ]
    instance = {
        "question_type": "multi-session",
        "question": "What was it?",
        "answer": "a kettle",
        "question_date": "2023/06/01 (Thu) 00:58",
        "haystack_dates": ["2023/05/25 (Thu) 20:21"] * 500,
        "haystack_session_ids": [f"s{number}" for number in range(500)],
        "haystack_sessions": sessions,
        "answer_session_ids": ["s0"],
    }
    with path.open("w") as file:
        for number in range(500):
            file.write("[,"[number > 0] + json.dumps({"question_id": f"q{number}"} | instance))
        file.write("]")
    ours = bench.harness("run", f"longmemeval:{path}", "--agent", KEEP, "--retrieval-only")
    yield (
        f"A LongMemEval file of {path.stat().st_size / 1e9:.2f} GB, retrieval only",
        str(ours),
        "",
        "",
    )


def chroma(bench: Bench) -> Iterator[Row]:
    """A quarterly Memora persona, asked its own questions and the openings of 200 of its turns."""
    [persona] = load_suite(f"memora:{bench.data / 'memora/quarterly'}").scenarios()
    asked = random.Random(0).sample(persona.memories, 200)
    prompts = [task.prompt for task in persona.tasks] + [f"About: {m.text[:80]}" for m in asked]
    scenario = {
        "id": "persona",
        "memories": [{"id": m.id, "text": m.attributed} for m in persona.memories],
        "tasks": [{"id": f"t{n}", "prompt": text, "answer": "x"} for n, text in enumerate(prompts)],
    }
    (bench.folder / "persona.jsonl").write_text(json.dumps(scenario))
    tops = []
    for store in ("exact", "chroma"):
        options = ["--agent", "flat?floor=-1", "--retrieval-only", "--store", store, "--out", store]
        ours = bench.harness("run", "persona.jsonl", *options)
        episodes = sorted(RunFolder(bench.folder / store).latest_episodes(), key=lambda e: e.task)
        tops.append([{hit.sources[0] for hit in episode.hits} for episode in episodes])
    agreement = fmean(len(exact & found) / 10 for exact, found in zip(*tops, strict=True))
    work = f"Chroma, {len(persona.memories):,} memories already embedded, {len(prompts)} queries"
    yield work, str(ours), "exact search", f"{agreement:.1%} of the top 10 the same"
