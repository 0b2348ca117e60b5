import numpy as np
import pytest
from memory_rig import CACHE, EMBEDDER, filled, ids, make_env, session

from harness.agents.keywords import terms
from harness.agents.systems.hybrid import Hybrid
from harness.core.errors import InputError
from harness.core.scenario import Query
from harness.models.embedder import Embedder


def recall(tmp_path, question, *history, k=1, **options):
    return filled(Hybrid(make_env(tmp_path, k=k), **options), *history).recall(Query(question))


def test_an_exact_code_beats_its_look_alikes(tmp_path):
    history = [session(n, f"Ticket QZ{7300 + n} is about a login fault.") for n in range(30)]
    assert ids(recall(tmp_path, "What is QZ7312 about?", *history)) == ["12.0"]


def test_a_reply_is_found_by_its_question_and_stands_for_itself_alone(tmp_path):
    talk = ["What instrument do you play?", "Mostly oboe, since school."]
    history = session(0, *talk, speakers=["Ann", "Tom"]), session(1, "I play chess.", speakers="X")
    (hit,) = recall(tmp_path, "What instrument does Tom play?", *history)
    assert (hit.id, hit.text, hit.sources) == ("0.1", talk[1], ())


@pytest.mark.parametrize("speakers", [["user", "assistant"], ["User", "Assistant"]])
@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Which tea do I like?", "0.0"),
        ("Could you name my tea?", "0.0"),
        ("Which tea do you like?", "0.1"),
    ],
)
def test_a_pronoun_names_the_user_or_the_assistant(tmp_path, speakers, question, expected):
    talk = ["Green tea is best.", "Black tea is best."]
    for said in (talk, talk[::-1]):
        history = session(0, *said, speakers=speakers), session(1, "Owls hunt mice.")
        assert ids(recall(tmp_path, question, *history, rerank=0)) == [expected]


def test_an_assistants_echo_does_not_lift_small_talk_over_other_matches(tmp_path):
    def chat(day, *said):
        before = "Tell a story of distant planets.", "Saturn once lost its rings in a storm."
        after = "Lovely weather outside this afternoon.", "Enjoy the sunshine."
        return session(day, *before, *said, *after, speakers=["user", "assistant"])

    history = (
        chat(0, "I spent $4 on coffee.", "Noted: coffee spending, $4 spent on coffee."),
        chat(1, "I paid $5 for a latte.", "Noted."),
    )
    hits = recall(tmp_path, "What have I spent on coffee?", *history, k=3, rerank=0)
    assert set(ids(hits)) == {"0.2", "0.3", "1.2"}


def test_a_bare_answer_to_an_assistant_is_found_by_its_question(tmp_path):
    talk = ["Hello.", "What instrument do you play?", "Oboe.", "Lovely.", "I play chess too."]
    history = session(0, *talk, speakers=["user", "assistant"])
    assert "0.2" in ids(recall(tmp_path, "What instrument do I play?", history, k=2, rerank=0))


def test_a_named_date_picks_among_equals_and_otherwise_the_latest(tmp_path):
    history = [session(day, "I had lunch with a client.") for day in (0, 40, 80)]
    assert ids(recall(tmp_path, "Who did I lunch with in April?", *history)) == ["40.0"]
    assert ids(recall(tmp_path, "Who did I lunch with?", *history)) == ["80.0"]


def test_the_reranker_prefers_an_answer_to_a_text_with_the_same_words(tmp_path):
    history = (
        session(0, "Berlin has a population of 3.7 million people who live in the city."),
        session(1, "I was asked how many people live in Berlin."),
        session(2, "Owls hunt mice."),
    )
    question = "How many people live in Berlin?"
    assert ids(recall(tmp_path, question, *history, rerank=0)) == ["1.0"]
    assert ids(recall(tmp_path, question, *history)) == ["0.0"]


def test_keywords_alone_find_text_without_spaces(tmp_path):
    class Blind(Embedder):
        def documents(self, texts):
            return np.ones((len(texts), 1), np.float32)

        queries = documents

    env = make_env(tmp_path, k=1, embedder=Blind(EMBEDDER.name, CACHE))
    history = [
        session(n, text)
        for n, text in enumerate(["今天天气很好。", "我的护照放在书桌抽屉里。", "晚饭吃了饺子。"])
    ]
    assert ids(filled(Hybrid(env), *history).recall(Query("护照在哪儿？"))) == ["1.0"]
    assert terms("用Redis缓存") == ["用", "redi", "缓", "存", "缓存"]


def test_a_long_memory_is_one_hit_that_shows_the_right_passage(tmp_path):
    long = "The weather was mild that day. " * 90 + "The safe opens with 4417."
    first, second = recall(tmp_path, "What opens the safe?", session(0, long, "Hello."), k=5)
    assert (first.id, second.id) == ("0.0", "0.1")
    assert first.text.endswith("4417.") and len(first.text) < len(long) / 2


def test_a_question_too_long_for_the_reranker_is_still_answered(tmp_path):
    question = "Think hard. " * 200 + "What opens the safe?"
    history = session(0, "The safe opens with 4417."), session(1, "Owls hunt mice.")
    assert ids(recall(tmp_path, question, *history)) == ["0.0"]


def test_a_model_that_cannot_rerank_is_refused_before_the_run():
    with pytest.raises(InputError, match="not a cross-encoder"):
        Hybrid.preflight(None, reranker="google/flan-t5-small")


def test_without_reranking_no_reranker_is_needed(tmp_path):
    options = {"rerank": 0, "reranker": str(tmp_path / "absent")}
    Hybrid.preflight(None, **options)
    assert ids(recall(tmp_path, "What do owls hunt?", session(0, "Owls hunt mice."), **options))


def test_one_persons_notes_of_a_day_do_not_lift_each_other(tmp_path):
    notes = session(0, "I lost my umbrella on the tram.", "My dentist is Dr Rao.", speakers=["Ann"])
    other = session(1, "I had a tooth filled at the clinic.", speakers=["Ann"])
    hits = recall(tmp_path, "Who is my dentist?", notes, other, k=3, rerank=0)
    assert ids(hits) == ["0.1", "1.0", "0.0"]
