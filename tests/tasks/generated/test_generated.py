"""What must hold of every generated suite."""

import os
import subprocess
import sys
from itertools import islice

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from harness.core.errors import InputError
from harness.core.text import mentions
from harness.tasks import load_suite

SPECS = ["core", "cogmem", "evolving?length=week", "evolving?length=quarter"]
FINGERPRINT = f"""
from harness.core.text import digest
from harness.tasks import load_suite
print([digest(list(load_suite(spec, 3).scenarios())) for spec in {SPECS}])
"""


def test_processes_agree():
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", FINGERPRINT], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("spec", SPECS)
def test_a_suite_reads_the_same_twice_and_changes_with_the_seed(spec):
    suite = load_suite(spec)
    assert list(suite.scenarios()) == list(suite.scenarios())
    assert next(suite.scenarios()) != next(load_suite(spec, 1).scenarios())


@pytest.mark.parametrize("spec", SPECS)
@settings(max_examples=3)
@given(seed=st.integers())
def test_markers_stand_in_the_evidence_and_never_in_the_question(spec, seed):
    for scenario in islice(load_suite(spec, seed).scenarios(), 100):
        memories = {memory.id: memory for memory in scenario.memories}
        for task in scenario.tasks:
            gold = task.gold
            assert all(memories[id].time < task.time for id in gold.evidence + gold.stale_evidence)
            assert not set(gold.evidence) & set(gold.stale_evidence)
            assert bool(gold.stale) == bool(gold.stale_evidence)
            for marker in gold.markers:
                assert not mentions(task.prompt, marker)
                holders = {id for id, memory in memories.items() if marker in memory.text}
                known = {id for id in holders if memories[id].time < task.time}
                assert known and known <= set(gold.evidence)


def test_the_default_reader_can_spell_everything():
    tokenizer = Tokenizer.from_file(hf_hub_download("google/flan-t5-base", "tokenizer.json"))
    characters = {
        character
        for spec in SPECS
        for scenario in load_suite(spec).scenarios()
        for text in [*(m.line for m in scenario.memories), *(t.prompt for t in scenario.tasks)]
        for character in text
    }
    assert tokenizer.token_to_id("<unk>") not in tokenizer.encode("".join(characters)).ids


@pytest.mark.parametrize("options", ["length=year", "lives=0", "lives=many", "size=3"])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        load_suite(f"evolving?{options}")
