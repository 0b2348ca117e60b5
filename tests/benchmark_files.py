"""Tiny datasets written for the tests, each in a benchmark's format."""

from task_files import write


def locomo(*qa):
    turns = [
        {"speaker": "Ines", "dia_id": "D1:1", "text": "I bought a kayak."},
        {"speaker": "Omar", "dia_id": "D1:2", "text": "Look!", "blip_caption": "a photo of a lake"},
    ]
    conversation = {
        "session_10": [{"speaker": "Ines", "dia_id": "D10:1", "text": "I sold it."}],
        "session_10_date_time": "9:05 am on 2 June, 2024",
        "session_2": turns,
        "session_2_date_time": "4:30 pm on 3 April, 2024",
        "session_11_date_time": "1:00 pm on 9 June, 2024",
    }
    qa = qa or [{"question": "What did Ines buy?", "answer": "a kayak", "category": 4}]
    return [{"sample_id": "c", "conversation": conversation, "qa": qa, "observation": "LABEL"}]


def longmemeval(**changes):
    def session(text, has_answer=False):
        return [{"role": "user", "content": text, "has_answer": has_answer}]

    instance = {
        "question_id": "q1",
        "question_type": "multi-session",
        "question": "How many hives do I keep?",
        "question_date": "2024/05/02 (Thu) 10:00",
        "answer": 3,
        "haystack_session_ids": ["answer_1", "chat", "chat"],
        "haystack_dates": [f"2024/05/0{day} (Wed) 08:00" for day in (8, 1, 1)],
        "haystack_sessions": [session("I keep 3 hives.", True), session("Hi"), session("Hi")],
        "answer_session_ids": ["answer_1"],
    }
    return [instance | changes]


def clonemem(language="en", **changes):
    diary, email, post, question, right, wrong = {
        "en": ("I took up the cello.", "Lessons moved to Fridays.", "I gave up the cello.",
               "Which instrument did you take up?", "The cello", "The oboe"),
        "zh": ("我开始学大提琴了。", "课改到了周五。", "我不再拉大提琴了。",
               "你开始学的是什么乐器？", "大提琴", "双簧管"),
    }[language]  # fmt: skip
    traces = [("t1", "diary", "01-05", diary), ("t2", "email", "02-05", email)]
    traces.append(("t3", "social_media", "03-01", post))
    item = {
        "id": "q1",
        "question": question,
        "question_type": "single_point_factual",
        "dimension": "experience",
        "question_time": "2024-03-01T00:00:00Z",
        "answer": right,
        "choices": [{"id": "A", "text": wrong}, {"id": "B", "text": right}],
        "correct_choice_id": "B",
        "digital_trace_ids": ["t1"],
        "evidence": [{"statement": "LABEL", "digital_trace_ids": ["t1", "t2"]}],
    }
    context = [
        {"id": name, "medium": medium, "event_date": f"2024-{day}T20:00:00", "content": content}
        for name, medium, day, content in traces
    ]
    return {
        "person_name": "Mei",
        "person_id": "p1",
        "context": context,
        "qa_items": [item | changes],
    }


def cogmembench():
    context = {
        "recent": {"fact": "My bicycle is parked at Gate 12", "age_turns": 2},
        "old": {"fact": "The plumber comes on Thursday", "age_turns": 90},
    }
    case = {"id": "c1", "axis": "decay", "difficulty": "easy", "context": context}
    return [case | {"prompt": "LABEL", "correct_answer": "LABEL"}]


def memora_session(number, operation, item, preference, message):
    return {
        "session_id": number,
        "date": "2025-01-06",
        "session_type": "LABEL",
        "operation": operation,
        "operation_details": {"item": item, "preference": preference, "subcategory": "genres"},
        "conversation": [
            {"speaker": "ai_agent", "message": "Hello.", "share_memory": False},
            {"speaker": "user_agent", "message": message, "share_memory": True},
        ],
    }


def memora_questions():
    criteria = [
        ("Does the response reflect a taste for polka?", "yes", "memory_presence"),
        ("Does the response mention tango?", "no", "forgetting_absence"),
    ]
    keys = ("evaluation_question", "expected_answer", "evaluation_type")
    question = {
        "question_id": "music",
        "question": "What should I listen to?",
        "question_date": "2025-01-06",
        "memory_evidence": {
            "likes": [{"item": "polka", "session_id": 1}],
            "more": {"session_id": 7},
        },
        "forgetting_evidence": {"forgotten_items": [{"value": "tango", "session_id": 10}]},
        "evaluation": {"evaluation_questions": [dict(zip(keys, c, strict=True)) for c in criteria]},
    }
    return {"questions": {"recommending": [question]}}


def write_memora(folder):
    for session in [
        (1, "add", "polka", "dislike", "I can't stand polka."),
        (2, "add", "tango", "like", "I love tango."),
        (10, "delete", "tango", "like", "I am over tango."),
        (11, "update", "polka", "like", "Polka has grown on me."),
    ]:
        write(folder / "conversations" / f"session_{session[0]}.json", memora_session(*session))
    write(folder / f"evaluation_questions_{folder.name}.json", memora_questions())
    return folder
