from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness.cache import Cache
from harness.core.errors import InputError, ModelError, RunStopped
from harness.core.options import DEFAULT_EMBEDDER
from harness.grading.entailment import MODEL as ENTAILMENT
from harness.models.batching import Batcher
from harness.models.convert import convert
from harness.models.cross_encoder import CrossEncoder
from harness.models.embedder import Embedder
from harness.models.native import ONNX_FILE, REFUSAL, CTranslateEmbedder, converted
from harness.models.snapshot import find_snapshot

E5 = "intfloat/e5-small-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


TEXTS = ["Mira keeps bees in Tartu.", "", "Crème brûlée, 2 for €9!", "The gate code is 4471. " * 20]


def folder_of(name):
    snapshot = find_snapshot(name)
    snapshot.download()
    return str(snapshot.folder)


def reference(folder):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(folder, device="cpu")
    return lambda texts: model.encode(texts, normalize_embeddings=True)


@pytest.fixture
def embedder():
    return Embedder(DEFAULT_EMBEDDER, Cache())


@pytest.fixture
def computed(monkeypatch):
    """Every input that reaches a model."""
    seen, submit = [], Batcher.submit

    def watch(self, jobs):
        jobs = list(jobs)
        seen.extend(job.texts[1] for job in jobs)
        return submit(self, jobs)

    monkeypatch.setattr(Batcher, "submit", watch)
    return seen


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Saves a small random sentence-transformers model that is built as the test asks."""
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    def build(kind, pooling, dense=False, **settings):
        torch.manual_seed(0)
        base, folder = (str(tmp_path_factory.mktemp("tiny")) for _ in range(2))
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=30522, hidden_size=16, num_hidden_layers=1, num_attention_heads=2
        )
        transformers.AutoModel.from_config(config).save_pretrained(base)
        transformers.AutoTokenizer.from_pretrained(folder_of(E5)).save_pretrained(base)
        modules = [Transformer(base), Pooling(16, pooling), *([Dense(16, 8)] if dense else [])]
        SentenceTransformer(modules=modules, **settings).save(folder, create_model_card=False)
        return folder

    return build


@pytest.mark.parametrize(
    ("name", "query", "passage"), [(DEFAULT_EMBEDDER, "", ""), (E5, "query: ", "passage: ")]
)
def test_vectors_equal_those_of_sentence_transformers(name, query, passage):
    embedder, encode = Embedder(name, Cache()), reference(folder_of(name))
    assert embedder.documents(TEXTS) == pytest.approx(
        encode([passage + t for t in TEXTS]), abs=1e-5
    )
    assert embedder.queries(TEXTS) == pytest.approx(encode([query + t for t in TEXTS]), abs=1e-5)


def test_any_other_model_runs_with_its_own_prompts_and_modules(tiny):
    folder = tiny("electra", "max", dense=True, prompts={"query": "find: ", "passage": "fact: "})
    embedder, encode = Embedder(folder, Cache()), reference(folder)
    assert embedder.dimensions == 8
    assert embedder.documents(TEXTS) == pytest.approx(
        encode([f"fact: {t}" for t in TEXTS]), abs=1e-5
    )
    assert embedder.queries(TEXTS) == pytest.approx(encode([f"find: {t}" for t in TEXTS]), abs=1e-5)


@pytest.mark.parametrize(("pooling", "kept"), [("cls", True), ("max", False)])
def test_a_conversion_is_kept_only_if_it_computes_the_same(tiny, tmp_path, pooling, kept):
    convert("embedder", find_snapshot(tiny("bert", pooling)).folder, tmp_path)
    assert (tmp_path / "model.bin").exists() == kept
    assert (tmp_path / REFUSAL).exists() != kept


def test_a_vector_does_not_depend_on_its_batch(embedder):
    texts = [f"{'very ' * count}old bees" for count in range(8)]
    alone = [Embedder(DEFAULT_EMBEDDER, Cache()).documents([text])[0] for text in texts]
    assert embedder.documents(texts) == pytest.approx(np.array(alone), abs=1e-6)


def test_the_end_of_a_long_text_counts(embedder):
    start = "The meeting went on. " * 60
    bees, tax = embedder.queries([start + "Bees make honey. " * 30, start + "Tax is due. " * 30])
    [honey] = embedder.documents(["honey"])
    assert bees @ honey > tax @ honey + 0.05
    assert np.linalg.norm(bees) == pytest.approx(1)


def test_each_text_is_embedded_once_across_threads_objects_and_runs(tmp_path, computed):
    cache = Cache(tmp_path / "cache")
    with ThreadPoolExecutor(8) as pool:
        cold = list(pool.map(lambda _: Embedder(E5, cache).documents(TEXTS * 2), range(8)))
    warm = Embedder(E5, Cache(tmp_path / "cache")).documents(TEXTS * 2)
    assert sorted(computed) == sorted(TEXTS)
    assert all(np.array_equal(rows, warm) for rows in cold)


def test_busy_while_the_model_works(embedder, monkeypatch):
    during, run = [], CTranslateEmbedder.run
    monkeypatch.setattr(
        CTranslateEmbedder, "run", lambda *args: during.append(embedder.busy) or run(*args)
    )
    before = embedder.busy
    embedder.documents(["tea"])
    assert (before, during, embedder.busy) == (False, [True], False)


def test_an_embedder_that_was_refused_stops_the_run(embedder):
    embedder.refusal = "it cannot read this suite"
    with pytest.raises(RunStopped, match="cannot read"):
        embedder.queries(["猫"])


def test_no_texts_give_no_rows(embedder):
    assert embedder.documents([]).shape == (0, 384)
    assert CrossEncoder(ENTAILMENT, Cache()).scores([]).shape == (0, 3)


@pytest.mark.parametrize("name", [RERANKER, ENTAILMENT])
def test_logits_equal_those_of_transformers(name):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(folder_of(name), dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(folder_of(name))
    firsts = [TEXTS[0], TEXTS[2], "Mira likes honey. " * 70]
    pairs = [(first, "Mira has bees.") for first in firsts]
    expected = [model(**tokenizer(*pair, return_tensors="pt")).logits[0].tolist() for pair in pairs]
    scorer = CrossEncoder(name, Cache())
    assert scorer.scores(pairs) == pytest.approx(np.array(expected), abs=1e-4)
    assert scorer.labels == list(model.config.id2label.values())


def test_the_entailment_model_passes_the_check_of_its_export():
    assert (converted(find_snapshot(ENTAILMENT), "onnx") / ONNX_FILE).exists()


def test_a_long_pair_is_refused_and_its_passages_fit():
    scorer, text = CrossEncoder(ENTAILMENT, Cache()), "Bees make honey. " * 300
    with pytest.raises(ModelError, match="reads 512"):
        scorer.scores([("a", "b"), (text, TEXTS[3])])
    passages = scorer.split(text, beside=TEXTS[3])
    assert "".join(passages) == text
    assert all(scorer.fits(passage, TEXTS[3]) for passage in passages)
    with pytest.raises(ModelError, match="fills them"):
        scorer.split("a", beside=text)


def test_a_model_without_a_classifier_is_refused():
    with pytest.raises(InputError, match="not a cross-encoder"):
        CrossEncoder(DEFAULT_EMBEDDER, Cache()).identity()


def test_an_embedders_own_code_is_never_run(tiny, tmp_path):
    folder = Path(tiny("electra", "mean"))
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Module: ...")
    (folder / "modules.json").write_text('[{"idx":0,"name":"0","path":"","type":"custom.Module"}]')
    with pytest.raises(RunStopped, match="cannot load"):
        Embedder(str(folder), Cache()).documents(["tea"])
    assert not (tmp_path / "ran").exists()
