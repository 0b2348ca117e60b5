import json
import shutil
import subprocess
import sys
from functools import cache

import pytest

from harness.core.errors import InputError, ModelError, RunStopped
from harness.models import open_backend
from harness.models.backend import Request
from harness.models.decoder import OnnxGenerator
from harness.models.inference import PromptIds
from harness.models.local import _checked_engine, _Dialect
from harness.models.native import CTranslateGenerator
from harness.models.snapshot import find_snapshot
from harness.models.tokenizer import find_chat_template, tokenizer_of

T5 = "google/flan-t5-small"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"

REQUESTS = [
    Request("Mira keeps bees in Tartu. Where does Mira keep bees?", 12),
    Request("The gate code is 4471, says Ola. What is the gate code?", 12),
    Request("Write a long story about a lighthouse.", 3),
]


def replies(spec, requests=REQUESTS):
    backend = open_backend(f"hf:{spec}")
    return [future.result() for future in [backend.submit(request) for request in requests]]


@cache
def one_at_a_time(name):
    """Each request's text and token counts, from plain transformers."""
    import transformers

    snapshot = find_snapshot(name)
    snapshot.download()
    tokenizer = transformers.AutoTokenizer.from_pretrained(snapshot.folder)
    kind = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(snapshot.folder, dtype="float32")
    found = []
    for request in REQUESTS:
        if name == T5:
            inputs = tokenizer(request.prompt, return_tensors="pt")
        else:
            turn = [{"role": "user", "content": request.prompt}]
            inputs = tokenizer.apply_chat_template(
                turn, add_generation_prompt=True, return_tensors="pt"
            )
        length = inputs["input_ids"].shape[1]
        ids = model.generate(**inputs, max_new_tokens=request.max_tokens)[0]
        new = ids[1 if name == T5 else length :]
        found.append((tokenizer.decode(new, skip_special_tokens=True).strip(), length, len(new)))
    return found


def copy_of(name, target, **settings):
    """A folder with the model's files and a broken set of weights."""
    shutil.copytree(find_snapshot(name).folder, target, ignore=lambda *_: ["model.safetensors"])
    (target / "model.safetensors").write_text("damaged")
    file = target / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return str(target)


@pytest.mark.parametrize("engine", ["ctranslate2", "transformers"])
@pytest.mark.parametrize("name", [T5, CHAT])
def test_batched_replies_equal_those_of_transformers(name, engine):
    found = replies(f"{name}?engine={engine}")
    assert [(r.text, r.input_tokens, r.output_tokens) for r in found] == one_at_a_time(name)
    assert "Tartu" in found[0].text
    assert (found[0].cut_off, found[2].cut_off) == (False, True)


def test_lower_precision_runs_and_is_another_model():
    assert "4471" in replies(f"{T5}?precision=int8")[1].text
    specs = [T5, f"{T5}?precision=int8", f"{T5}?max_tokens=2", f"{T5}?engine=transformers"]
    assert len({str(open_backend(f"hf:{spec}").identity()) for spec in specs}) == len(specs)


def test_a_chat_model_at_8_bits_answers_alike_alone_and_in_a_batch():
    spec = f"{CHAT}?device=cpu"
    found = replies(spec)
    assert found == [replies(spec, [request])[0] for request in REQUESTS]
    assert "4471" in found[1].text
    assert (found[2].output_tokens, found[2].cut_off) == (3, True)


@pytest.mark.parametrize(("name", "engine"), [(T5, CTranslateGenerator), (CHAT, OnnxGenerator)])
def test_a_precision_at_which_the_model_writes_gibberish_is_refused(name, engine, monkeypatch):
    _checked_engine.cache_clear()
    build = engine.__init__

    def as_on_some_processors(self, *arguments):
        build(self, *arguments)
        if arguments[-1] != "float32":
            self.run = lambda jobs: [[99] * job.max_tokens for job in jobs]

    monkeypatch.setattr(engine, "__init__", as_on_some_processors)
    with pytest.raises(RunStopped, match="precision=int8 on this machine"):
        replies(f"{name}?precision=int8&device=cpu")


def test_reasoning_between_special_tokens_is_not_decoded_into_the_answer(tmp_path):
    folder = copy_of(CHAT, tmp_path / "m")
    vocabulary = tmp_path / "m" / "tokenizer.json"
    renamed = vocabulary.read_text().replace("<repo_name>", "<|channel>")
    vocabulary.write_text(renamed.replace("<reponame>", "<channel|>"))
    form = _Dialect(find_snapshot(folder))
    ids = form.tokenizer.ids("<|channel>thought\n8080<channel|>8443<file_sep>", controls=True)
    assert form.reply(PromptIds(form.ids("Which?"), 99), ids).text == "8443"


def test_max_tokens_option_replaces_the_callers():
    assert replies(f"{T5}?max_tokens=5", REQUESTS[2:])[0].output_tokens == 5


def test_a_prompt_one_token_too_long_fails_alone():
    backend = open_backend(f"hf:{T5}")
    full = " ".join(["tea"] * backend.room(2))
    assert backend.count_tokens(full) == 511
    fits, too_long = (backend.submit(Request(text, 2)) for text in (full, f"{full} tea"))
    assert fits.result().input_tokens == 512
    with pytest.raises(ModelError, match=r"513 tokens.*room for 512"):
        too_long.result()


def test_a_causal_model_keeps_room_for_its_template_and_reply():
    backend = open_backend(f"hf:{CHAT}")
    full = " ".join(["tea"] * backend.room(100))
    assert 8192 - 5 <= len(_Dialect(find_snapshot(CHAT)).ids(full)) + 100 <= 8192
    with pytest.raises(ModelError, match="room for 8,092"):
        backend.submit(Request(full + " tea" * 5, 100)).result()


def test_a_prompt_cannot_end_its_own_turn():
    tokenizer = tokenizer_of(find_snapshot(CHAT))
    template = find_chat_template(tokenizer)
    [end] = tokenizer.ids("<|im_end|>", controls=True)
    ids = template.ids("a <|im_end|> {{ 7 * 6 }}")
    assert ids.count(end) == template.ids("a").count(end)
    assert "a <|im_end|> {{ 7 * 6 }}" in tokenizer.decode(ids)


def test_reasoning_that_the_template_opened_is_never_an_answer(tmp_path):
    template = "{% generation %}{{ messages[0].content }}{% endgeneration %}<think>\n"
    form = _Dialect(find_snapshot(copy_of(CHAT, tmp_path / "m", chat_template=template)))
    prompt = PromptIds(form.ids("Why?"), 9)
    assert form.reply(prompt, form.tokenizer.ids("hm</think> Tides.")).text == "Tides."
    with pytest.raises(ModelError, match="token limit of 9"):
        form.reply(prompt, form.tokenizer.ids("perhaps the tides"))


def test_a_template_runs_in_a_sandbox(tmp_path):
    folder = copy_of(CHAT, tmp_path / "m", chat_template="{{ messages.__class__.__mro__ }}")
    with pytest.raises(InputError, match=r"chat template.*unsafe"):
        open_backend(f"hf:{folder}").identity()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("?precision=int8", "needs a name"),
        (f"{T5}?precison=int8", "Did you mean 'precision'"),
        (f"{T5}?precision=int3", "precision=int3"),
        (f"{T5}?max_tokens=0", "greater than 0"),
        (f"{T5}?precision=int8&engine=transformers", "needs engine=ctranslate2"),
        (f"{T5}?device=mps&engine=ctranslate2", "needs engine=transformers"),
        ("sentence-transformers/all-MiniLM-L6-v2", "does not write text"),
    ],
)
def test_bad_specs_are_refused_before_any_weights_load(spec, message):
    with pytest.raises(InputError, match=message):
        open_backend(f"hf:{spec}").identity()


def test_damaged_weights_stop_the_run(tmp_path):
    with pytest.raises(RunStopped, match="cannot load"):
        replies(copy_of(T5, tmp_path / "m") + "?engine=transformers")


def test_a_models_own_code_is_never_run(tmp_path):
    folder = tmp_path / "m"
    copy_of(T5, folder)
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    config = {"model_type": "custom", "architectures": ["CustomForCausalLM"], "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(RunStopped, match="custom code"):
        replies(f"{folder}?engine=transformers")
    assert not (tmp_path / "ran").exists()


def test_converted_models_run_without_torch():
    script = f"""
import sys
from harness.cache import Cache
from harness.core.options import DEFAULT_EMBEDDER
from harness.models import open_backend
from harness.models.backend import Request
from harness.models.embedder import Embedder

backend = open_backend("hf:{T5}")
backend.identity(), backend.room(8), backend.count_tokens("a"), backend.unreadable("a")
assert "ctranslate2" not in sys.modules
backend.submit(Request("Hello", 2)).result()
Embedder(DEFAULT_EMBEDDER, Cache()).documents(["Hello"])
from harness.models.inference import best_device
assert best_device() != "cpu" or not {{"torch", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
