"""The script that a user would write: LangChain, Chroma and transformers, a question at a time.

It reads turns, questions and the prompt from a JSON file, and prints its answers as JSON.
"""

import json
import sys
from pathlib import Path

from langchain_chroma import Chroma
from langchain_core.embeddings import Embeddings
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

work = json.loads(Path(sys.argv[1]).read_text())
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
tokenizer = AutoTokenizer.from_pretrained("google/flan-t5-base")
model = AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-base")


class MiniLM(Embeddings):
    def embed_documents(self, texts):
        return encoder.encode(texts).tolist()

    def embed_query(self, text):
        return encoder.encode(text).tolist()


def count(text):
    return len(tokenizer(text, add_special_tokens=False).input_ids)


def answer(question, lines):
    left = 511 - count(question["template"].replace("NOTES", "(none)"))
    notes = []
    for line in lines:
        if (cost := count(line) + 1) <= left:
            notes.append(line)
            left -= cost
    prompt = question["template"].replace("NOTES", "\n".join(notes) or "(none)")
    output = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=48)
    return tokenizer.decode(output[0], skip_special_tokens=True).strip()


answers = {}
for history in work["histories"]:
    store = Chroma(history["id"], MiniLM(), collection_metadata={"hnsw:space": "cosine"})
    store.add_texts(history["texts"], [{"line": line} for line in history["lines"]])
    for question in history["questions"]:
        found = store.similarity_search_with_score(question["text"], k=10)
        lines = [hit.metadata["line"] for hit, distance in found if 1 - distance >= work["floor"]]
        answers[f"memory-on {question['id']}"] = answer(question, lines)
        answers[f"memory-off {question['id']}"] = answer(question, [])
print(json.dumps(answers))
