import pytest
from task_files import ops, refusal, scenarios, write

MEMORIES = """\
id,text,time
m0,"Staging uses port 8080, says Zoë.",2026-02-14
m1,Staging moved to port 8443.,2026-03-21 09:00
"""
QUESTIONS = """\
id,prompt,answer,stale,evidence,class,time
port,Which port does staging use?,8443,8080,m1,update,2026-04-15
"""


def pair(tmp_path, questions=QUESTIONS, memories=MEMORIES):
    write(tmp_path / "ops" / "memories.csv", memories)
    return write(tmp_path / "ops" / "questions.csv", questions)


def same(path):
    [got], [clean] = scenarios(path), scenarios([ops()])
    return (got.memories, got.tasks) == (clean.memories, clean.tasks)


def test_the_folder_names_the_scenario(tmp_path):
    assert scenarios(pair(tmp_path).parent) == scenarios([ops()])


@pytest.mark.parametrize(
    "questions",
    [
        "\ufeff" + QUESTIONS.replace("\n", "\r\n\r\n"),
        "sep=;\n" + QUESTIONS.replace(",", ";"),
        QUESTIONS.replace(",", "\t"),
        QUESTIONS.replace(",", " , "),
        "Our questions, April\n,,,\n" + QUESTIONS + ",,,,,,\n" + QUESTIONS.splitlines()[0],
        QUESTIONS.replace("id,prompt,answer", "ID,Question,Expected").replace("time", "Date"),
        "," + QUESTIONS.replace("\nport", "\n0,port"),
    ],
    ids=["windows", "semicolons", "tabs", "spaces", "title", "headings", "pandas"],
)
def test_sheets_as_people_save_them(tmp_path, questions):
    assert same(pair(tmp_path, questions))


def test_an_unknown_column_is_counted(tmp_path):
    path = pair(tmp_path, QUESTIONS.replace("time\n", "time,Owner\n").replace("15\n", "15,Al\n"))
    assert same(path)
    assert scenarios(path)[0].repairs == [("unknown column ignored", "questions.csv: Owner")]


def test_cells_with_lists_and_nulls(tmp_path):
    questions = 'prompt,answer,evidence,stale\nA?,"[""x"", ""y""]","m0, m1","1,5; 2"\nB?,null\n'
    listed, abstain = scenarios(pair(tmp_path, questions))[0].tasks
    gold = listed.gold
    assert (gold.parts, gold.evidence, gold.stale) == (("x", "y"), ("m0", "m1"), ("1,5", "2"))
    assert (abstain.id, abstain.gold.unanswerable) == ("2", True)


def test_a_scenario_column_splits_the_rows(tmp_path):
    questions = "scenario,prompt,answer\nu1,A?,a\nu10,B?,b\n"
    memories = "scenario,text\nu10,theirs\n,everyone's\nu1,mine\n"
    loaded = scenarios(pair(tmp_path, questions, memories))
    assert {one.id: [memory.text for memory in one.memories] for one in loaded} == {
        "u1": ["everyone's", "mine"],
        "u10": ["everyone's", "theirs"],
    }
    assert "line 5: " in refusal(pair(tmp_path, questions, memories + "u2,a typo\n"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("evidence", "evidance", "questions.csv, line 1: unknown key 'evidance'. Did you mean"),
        ("prompt", "zzz", "questions.csv, line 1: the header needs a column named 'prompt'"),
        (",m1,", ",m7,", "questions.csv, line 2: task 'questions/port': evidence 'm7'"),
        (",8443,", ",,", "questions.csv, line 2: tasks[0].answer: it is empty. Write null"),
        ("moved to", "moved, to", "memories.csv, line 3: a cell has no column"),
        ('Zoë."', "Zoë.", "memories.csv, line 2: unexpected end of data"),
        ("2026-03-21", "03/02/2026", "memories.csv, line 3: memories[1].time: the date"),
        ("\nm1,", "\nm0,", "memories.csv, line 3: scenario 'questions': duplicate memory id"),
    ],
)
def test_errors_name_the_file_and_row(tmp_path, old, new, message):
    path = pair(tmp_path, QUESTIONS.replace(old, new), MEMORIES.replace(old, new))
    assert message in refusal(path)


def test_the_history_can_be_named(tmp_path):
    questions = write(tmp_path / "q.csv", QUESTIONS)
    assert "?memories=PATH" in refusal(questions)
    assert same(f"{questions}?memories={write(tmp_path / 'elsewhere' / 'm.csv', MEMORIES)}")


def test_a_column_of_remarks_is_no_slip_and_a_formatted_number_is_one_stale_value(tmp_path):
    write(tmp_path / "memories.csv", "text\nThe code is 4417.\nIt is now 9052.\n")
    write(tmp_path / "questions.csv", 'question,answer,stale,Remarks\nCode?,9052,"4,417",easy\n')
    [scenario] = scenarios(tmp_path)
    assert scenario.tasks[0].gold.stale == ("4417",)
    assert scenario.repairs[0] == ("unknown column ignored", "questions.csv: Remarks")


def test_a_column_of_comments_dates_nothing(tmp_path):
    write(tmp_path / "memories.csv", "text,time,_time\nPort 8443.,2026-01-01,2027-01-01\n")
    write(tmp_path / "questions.csv", "question,answer,_date\nPort?,8443,2025-01-01\n")
    [scenario] = scenarios(tmp_path)
    assert (scenario.memories[0].time.year, scenario.tasks[0].time) == (2026, None)


def test_a_folder_with_two_files_of_questions_is_refused(tmp_path):
    folder = pair(tmp_path).parent
    write(folder / "questions.bak", "prompt,answer")
    assert same(folder)
    write(folder / "tasks.json", ops())
    assert "holds questions.csv and tasks.json. Name one" in refusal(folder)
