"""Whether a model still works at a lower precision, which depends on the processor too."""

from harness.models.batching import Engine
from harness.models.chat_template import find_chat_template
from harness.models.engines.generation import Prompt
from harness.models.snapshot import Snapshot, read_json
from harness.models.tokenizer import tokenizer_of

# Lower precision rightly changes some replies, so these ask only what hardly any model gets wrong.
_PROBES = (
    ("Inês keeps her violin in Porto. Where does Inês keep it?", "Inês keeps it in", "Porto"),
    ("The gate code is 4817, says Ola. What is the gate code?", "The gate code is", "4817"),
    ("Our parrot is called Walnut. What is the parrot called?", "The parrot is called", "Walnut"),
)
_REPLY_TOKENS = 8


def copies_facts(generator: Engine[Prompt, list[int]], snapshot: Snapshot) -> bool:
    """Whether it repeats most of three facts that are in front of it."""
    tokenizer = tokenizer_of(snapshot)
    template = find_chat_template(tokenizer)
    causal = not read_json(snapshot.folder / "config.json").get("is_encoder_decoder")
    prompts = []
    for question, beginning, _ in _PROBES:
        ids = template.ids(question) if template else tokenizer.encode(f"{question}\n").ids
        # With the reply begun for it, a model that would reason first answers at once.
        prompts.append(Prompt(ids + tokenizer.ids(beginning) if causal else ids, _REPLY_TOKENS))
    replies = map(tokenizer.decode, generator.run(prompts))
    return sum(fact in reply for (*_, fact), reply in zip(_PROBES, replies, strict=True)) >= 2
