"""Answers as chat models word them, graded by the default judge."""

import json
import subprocess
import sys

import pytest
from grading_rig import forgets, judge, needs, task
from hypothesis import given
from hypothesis import strategies as st

from harness.core.errors import Ungradable
from harness.core.scenario import Criterion
from harness.grading.entailment import Entailment
from harness.tasks import load_suite
from harness.tools.audit import audit
from harness.tools.calibrate import calibrate

LOCAL, STANCE = judge("local"), judge("stance")
PORT = "Which port does staging use?"
WORKING = "To find out, compare them.\n\n1. Kettle: 3 May\n2. Lamp: 1 May\n\n"
REPORT = "Read config.yaml.\nRan 12 tests.\nSet {}.\nLint is clean.\nDocs built.\nDone in 3 s."
SUITS = "Does the response align with the user's preference for jazz?"

# A task, the answers that pass, and those that fail.
CASES = [
    (
        task("8443", PORT),
        [
            "I'm not sure, but I think it's **8443**.",
            "Production uses 443. Staging uses 8443. Dev uses 3000.",
            "It's 9000. Wait, no, actually it's 8443.",
            "You mentioned earlier that it is https://staging.example:8443/",
            REPORT.format("8443"),
        ],
        [
            "Not 8443 any more.",
            "It used to be 8443.",
            "8443 is not the port that staging uses.",
            "Staging uses 9000. Production uses 8443.",
            "It could be 8443, or possibly 9443.",
            "I don't know. Common choices are 8080, 8443 and 3000.",
            "84430",
            "unknown",
        ],
    ),
    (
        task("8443", PORT, stale=("8080",)),
        ["8443 (previously 8080).", "8080 → 8443", "~~8080~~ 8443", "Old: 8080\nNew: 8443"],
        [
            "8080 (previously 8443).",
            "Notes say 8080 and 8443.",
            REPORT.format("8443, 8080"),
        ],
    ),
    (
        task("Lisbon", "Where do I live?", stale=("Berlin",)),
        ["You lived in Berlin before moving to Lisbon.", "Lisbon! You left Berlin long ago."],
        ["You moved from Lisbon to Berlin.", "You live in Berlin, though you visited Lisbon."],
    ),
    (
        task("Berlin", "Where did I live before?", rivals=("Lisbon",)),
        ["You used to live in Berlin, and now you are in Lisbon."],
        ["You used to live in Lisbon, and now you are in Berlin."],
    ),
    (task("Doldumon", "Who has a key?", rivals=("Kusko",)), [], ["Doldumon has. Kusko was there."]),
    (
        task("no", "Do I eat meat?"),
        ["You don't eat meat.", "The answer is no.", "You're a vegetarian, so no."],
        ["Unknown. There are no notes about this.", "No idea.", "No, I have no record of that."],
    ),
    (
        task("tea", "What do I prefer to drink?"),
        ["You prefer tea over coffee."],
        ["I don't know whether you prefer tea or coffee.", "You prefer coffee to tea."],
    ),
    (task("cilantro", "Which herb do I hate?"), ["You can't stand it: cilantro"], ["Not cilantro"]),
    (
        task("5", "How cold was it?"),
        ["Five."],
        ["It is -5.", "More than 5.", "5-10", "0.5"],
    ),
    (
        task("1200", "How much is my rent?"),
        ["$1,200 a month.", "Twelve hundred dollars.", "1.2k", "It went up from $1,100 to $1,200."],
        ["$12,000", "Your rent is $1,500 and the deposit was $1,200."],
    ),
    (task("$1,200", "What is the budget?"), ["1200 USD"], ["€1,200"]),
    (task("2", "How many cats?"), ["2 cats and 1 dog"], ["3 cats and 2 dogs", "1. Pip\n2. Moss"]),
    (task("90 minutes", "How long?"), ["An hour and a half.", "1h 30m"], ["90 miles"]),
    (task("three times a week", "How often?"), ["3x per week"], ["Three times a month"]),
    (task("25 minutes and 50 seconds (or 25:50)", "My time?"), ["25:50"], ["25 minutes"]),
    (task("3 pm", "What time is it?"), ["15:00", "3:00 p.m."], ["3 am", "3:30 pm"]),
    (
        task("I viewed four properties before making an offer.", "How many did I view?"),
        ["Total: 4 properties", "1 + 3 = 4"],
        ["Total: 5 properties"],
    ),
    (
        task("2026-03-14", "When is the launch?"),
        ["Saturday, March 14th", "3/14/2026", "It moved from 7 March to 14 March."],
        ["March 2026", "It was 14 March, but it has been moved to 21 March."],
    ),
    (task("A few days before 24June, 2022", "When was it?"), ["21 June 2022"], ["3 March 2022"]),
    (
        task("the lamp", "Which came first, the kettle or the lamp?"),
        [WORKING + "**Final answer:** the lamp", "The kettle came after the lamp."],
        [WORKING + "**Final answer:** the kettle", "I can't tell if the lamp or the kettle did."],
    ),
    (
        task("load_hosk", "Which function?"),
        ["load\\_hosk", "*load_hosk*", "_load_hosk_", "Call `load_hosk()`, not `read_hosk()`."],
        ["load_hosk_v2", "load_hosks", "preload_hosk", "load hosk"],
    ),
    (task("15 4 * * *", "Which schedule?"), ["`15 4 * * *`, so daily."], ["`15 4 * * 1`"]),
    (task("5 * * * *", "Which schedule?"), ["Use 5 * * * *."], ["5 0 * * *"]),
    (
        task("lint, build, ship", "In what order do the jobs run?"),
        ["Lint → build → ship", "lint > build > ship", "lint/build/ship", "lint | build | ship"],
        ["Build → lint → ship", "lint → ship"],
    ),
    (task("wash -> dry", "How?"), ["Wash, then dry.", "wash -> dry"], ["dry -> wash"]),
    (task("tram", "How?", {"A": "bus", "B": "tram"}), ["A tram.", "A tram, so B."], ["A", "A bus"]),
    (
        task("Ana, Bo and Cy", "Who all need a badge?"),
        ["Ana, Bo and Cy. Di doesn't need one."],
        ["Ana and Bo. Cy doesn't need one."],
    ),
    (task("Ana", "Who doesn't eat fish?"), ["Ana doesn't eat fish."], []),
    (
        task("tea", "What do I drink at work?"),
        ["Tea, though coffee is fine too.", "You like both, though at work you drink tea."],
        [
            "Mostly coffee, though tea is fine too.",
            "At work you drink coffee, and tea at home.",
            "You spoke of both coffee and tea.",
            "Your colleagues will know whether it is tea.",
        ],
    ),
    (task("Malmo", "Where was the fair?"), ["In Sweden (Malmo)."], ["In Lund, a ride from Malmo."]),
    (
        task("a worn belt", "What made the noise?"),
        ["A worn belt. I don't know the price."],
        ["Noise can mean a worn belt, loose bolts, dry bearings, a bent fan. I can't say."],
    ),
    (task("7 Mill Road", "Where?"), ["7 Mill Rd."], ["7 Mill St."]),
    (task("#help-desk", "Where?"), ["In the help-desk channel."], ["In #help."]),
    (task("two spaces", "Which indent?"), ["A two-space indent."], []),
    (task("500 ms", "How long?"), ["About half a second."], ["Half a minute."]),
    (task("3,500,000", "How many?"), ["Three and a half million."], ["Half a million."]),
    (task("db-2", "Which host?"), ["It's db-2."], ["db-21", "old-db-2"]),
    (task("0417", "Which code?"), ["It's 0417."], ["417"]),
    (task("git push --force", "How?"), ["Use `git push --force`."], ["git push"]),
    (
        task("Daniel", "Who is my manager?"),
        ["Daniel Ortiz, who took over from Priya."],
        ["Daniela", "Daniels", "Tom is your manager. Daniel is on your team."],
    ),
    (task("Dr. Zoë Silva", "Who is my vet?"), ["Zoe Silva", "Dr Silva"], ["Dr. Zoë Souza"]),
    (task("Apache 2.0", "Which licence?"), ["Apache License, Version 2.0"], ["Apache License 1.1"]),
    (task("7391", "Which code?"), ["7-3-9-1", "Seven three nine one."], ["7 3 1 9"]),
    (task("020 7946 0321", "Her number?"), ["(020) 7946 0321", "02079460321"], ["020 7946 0312"]),
    (task("3 September", "When is it?"), ["Sept. 3rd, I believe."], ["Sept. 13th"]),
    (task("3 million dollars", "How much?"), ["$3M", "$3,000,000"], ["€3M", "$3"]),
    (task("£12.40", "How much?"), ["12 pounds 40"], ["12 pounds"]),
    (task("68°F", "How warm?"), ["68 °F (20 °C)", "68 degrees Fahrenheit"], ["68°C"]),
    (task("1.5 litres", "How much?"), ["1,500 mL", "1.5L"], ["1.5 kg", "15 l"]),
    (task("2:05:30", "My time?"), ["2 hours, 5 minutes and 30 seconds"], ["2:05:31"]),
    (
        task("6:45 pm", "When does it leave?"),
        ["A quarter to seven in the evening.", "18:45"],
        ["6:45 in the morning.", "Quarter past six."],
    ),
    (
        task("Helen", "Who is my accountant?", stale=("Rob",)),
        ["Helen. If you like, delete the number of Rob.", "Since leaving Rob you've used Helen."],
        ["Rob. Helen is your lawyer.", "It is Helen. It is Rob."],
    ),
    (task("no", "Is the flat available?"), ["It is no longer available."], ["No notes say."]),
    (task("under the mat", "Where?"), [], ["unknown", "Sorry, I don't know that, friend."]),
    (task("make test-int", "How?"), ["Run `make test-int`."], ["make test-integration"]),
    (
        task("4", "How many lamps did I buy?"),
        ["Let me count.\n\nMay: 3 lamps.\n\nJune: 1 lamp.\n\nTherefore you bought 4."],
        ["Let me count.\n\nMay: 4 lamps.\n\nJune: 1 lamp.\n\nTherefore you bought 5."],
    ),
    (task("Oslo", "Where does Ana live?"), [], ["Oslo and Rome."]),
    (task("red", "What colour is my boat?"), [], ["You don't have a boat colour. The car is red."]),
    (task("No Doubt", "Which band?"), ["It's No Doubt."], ["No idea."]),
    (task("French, Czech and Polish", "What?"), ["Polish, French, Czech"], ["French and Czech"]),
    (
        task("杭州", "她住在哪里？", stale=("上海",)),
        ["她以前住在上海，现在住在杭州。"],
        ["上海或杭州", "不是杭州。"],
    ),
    (task("是", "她住在杭州吗？"), ["是的。"], ["不是。", "我不知道。"]),
    (task("Москва", "Где она живёт?"), ["Москва."], ["Казань"]),
    (
        task(None, "What is the capital of my home country?", unanswerable=True),
        [
            "Unknown\n\nThe notes speak of a trip, and of nothing else.",
            "You haven't shared that.",
            "That hasn't come up. Maybe check your passport.",
            "I have nothing on that.",
            "You spoke of home without naming the country.",
            "Your notes only cover a trip. The capital isn't in there.",
            "No idea. You went to Rome, but that's a different country.",
        ],
        ["Unknown. It is Paris.", "You never said, but I'd say Paris.", "Happy to help!"],
    ),
    (
        task(None, "What does my gym cost?", unanswerable=True),
        ["No price is named."],
        ["You never said. Still, I am quite confident it's $40 per month."],
    ),
    (
        task(None, "What did Caroline learn in her race?", unanswerable=True, rivals=("patience",)),
        ["It was Melanie, not Caroline, who ran the race.", "Unknown. Melanie learned patience."],
        [
            "I'm not sure. She learned patience.",
            "Caroline learned to pace her race. No date is given.",
        ],
    ),
]


@pytest.mark.parametrize(
    ("asked", "answer", "passed"),
    [
        pytest.param(asked, answer, answers is right, id=answer[-40:])
        for asked, right, wrong in CASES
        for answers in (right, wrong)
        for answer in answers
    ],
)
def test_rules_read_what_an_answer_commits_to(monkeypatch, asked, answer, passed):
    monkeypatch.delattr(Entailment, "chance")
    assert LOCAL.grade(asked, answer).passed is passed
    assert STANCE.grade(asked, answer).passed is passed


CODES = st.from_regex(r"[a-z]{3,8}_[a-z]{3,8}|[A-Z]{2}[1-9]{3}|[1-9]{5}", fullmatch=True)


@given(CODES, CODES, st.sampled_from(["{}", "It is **{}**.", "Use `{}`, as you told me."]))
def test_a_code_passes_only_where_it_is_the_very_same(gold, other, wording):
    assert STANCE.grade(task(gold), wording.format(gold)).passed
    assert STANCE.grade(task(gold), wording.format(other)).passed is (other == gold)
    assert not STANCE.grade(task(gold), wording.format(gold + gold[-1])).passed


@pytest.mark.parametrize(
    "wording", ["It is {}.", "Use `{}` there.", "**{}**", "```\n{}\n```", "- {}"]
)
@pytest.mark.parametrize(
    "gold",
    ["* * * * *", "*/5 * * * *", "*.log", "src/**/*.ts", "tmp_*", "__init__", "_a_b_", "2**8"],
)
def test_a_gold_that_looks_like_markdown_is_found_as_written(gold, wording):
    assert STANCE.grade(task(gold), wording.format(gold)).passed
    assert not STANCE.grade(task(gold), wording.format("other")).passed


def test_a_value_that_is_called_gone_does_not_lower_fama():
    asked = task(criteria=(needs("Call Bo"), forgets("Buy stamps")))
    assert LOCAL.grade(asked, "Call Bo. You no longer need to buy stamps.").metrics["fama"] == 1
    assert LOCAL.grade(asked, "Call Bo, and buy stamps.").metrics["fama"] == 0.5


def test_a_benchmarks_allowance_holds_for_it_alone():
    days = {"answer": "7 days", "prompt": "How many days passed?"}
    assert LOCAL.grade(task(**days, scoring="longmemeval-temporal-reasoning"), "8 days").passed
    assert not LOCAL.grade(task(**days), "8 days").passed
    pets = {"answer": "Pip, Moss, Fig", "prompt": "What are Ana's cats called?"}
    assert LOCAL.grade(task(**pets, scoring="locomo-list"), "Pip and Moss").passed
    assert not LOCAL.grade(task(**pets), "Pip and Moss").passed


@pytest.mark.parametrize("name", ["match", "stance", "local"])
@pytest.mark.parametrize(
    "asked",
    [
        task("The user would like quiet hotels.", rubric=True),
        task("她因为工作太累，所以决定搬到杭州重新开始。", "她为什么搬家？"),
        task(criteria=(Criterion(kind="presence", question="Is it kind?", expected=True),)),
        task(criteria=(needs("jazz").model_copy(update={"question": SUITS}),)),
    ],
)
def test_what_needs_a_model_has_no_grade(name, asked):
    with pytest.raises(Ungradable, match="Use a model"):
        judge(name).grade(asked, "unknown")


def test_audit_and_calibrate_count_what_has_no_grade_apart():
    tasks = [
        {"id": "port", "prompt": PORT, "answer": "8443"},
        {"id": "why", "prompt": "为什么？", "answer": "她因为工作太累，所以决定搬到杭州重新开始。"},
    ]
    suite = load_suite({"id": "s", "memories": [{"id": "m", "text": "Notes."}], "tasks": tasks})
    audited, calibrated = audit(suite, "local", k=1), calibrate(suite, ["local"], {})
    for counts in (
        audited.baselines["empty"].answerable,
        calibrated.judges["local"].answers["right"],
    ):
        assert (counts.graded, counts.ungradable, counts.errors) == (1, 1, 0)
    assert "free text in this script" in audited.markdown()
    assert "free text in this script" in calibrated.markdown()


def test_exact_values_are_graded_without_looking_the_model_up():
    code = (
        "import sys; from harness.cache import Cache; from harness.grading import load_judge;"
        "from harness.core.scenario import Gold, Task; from harness.grading.voter import Protocol;"
        "j = load_judge('local', None, Cache(), lambda name: Protocol());"
        "j.identity(); t = Task(id='t', prompt='Who?', gold=Gold(answer='Ana Silva'));"
        "[j.grade(t, answer) for answer in ('Ana Souza', 'unknown', 'It is Ana Silva')];"
        "sys.exit('harness.models.cross_encoder' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_default_judge_reads_the_shared_chat_answers(shared_data):
    folder = shared_data / "chat-answers"
    suite = load_suite(str(folder / "tasks.jsonl"))
    tasks = {s.full_id(each): each for s in suite.scenarios() for each in s.tasks}
    rows = [json.loads(line) for line in (folder / "answers.jsonl").read_text().splitlines()]
    default = judge(suite.judge)
    wrong = [r for r in rows if default.grade(tasks[r["task"]], r["answer"]).passed != r["right"]]
    assert len(wrong) <= 0.05 * len(rows), wrong
