"""A command-line agent with no model: it answers with the note that best matches the prompt.

    harness run tasks --agent 'cmd:python examples/cli_agent.py'

If the prompt names a .txt file, the agent writes the note's first `quoted` value there.
"""

import json
import os
import re
import sys
from pathlib import Path


def log(**event):
    with Path(os.environ["HARNESS_TRAJECTORY"]).open("a", encoding="utf-8") as file:
        print(json.dumps(event), file=file)


def words(text):
    """Words of four letters or more, and single characters of Chinese and Japanese."""
    return set(re.findall(r"[a-z0-9_]{4,}|[\u3040-\u9fff]", text.lower()))


prompt = sys.stdin.read()
memory = Path(os.environ["HARNESS_MEMORY_DIR"])
notes = {
    str(path.relative_to(memory)): path.read_text(encoding="utf-8").split("---\n", 2)[-1].strip()
    for path in [*sorted(memory.glob("project/*.md")), *sorted(memory.glob("global/*.md"))]
}
overlap = {name: len(words(prompt) & words(text)) for name, text in notes.items()}
best = max(notes, key=overlap.get, default=None)

if not overlap.get(best):
    log(memory_recall={"hits": [], "suppressed": "no note shares a word with the prompt"})
    print("unknown")
    sys.exit()

log(memory_recall={"hits": [{"id": best}], "used_chars": len(notes[best])})
target, value = re.search(r"[a-z-]+\.txt", prompt), re.search(r"`(.+?)`", notes[best])
if target and value:
    log(event={"tool": {"name": "write", "args": f"{target[0]} {value[1]}"}})
    Path(target[0]).write_text(value[1] + "\n", encoding="utf-8")
print(notes[best])
