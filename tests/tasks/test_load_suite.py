import pytest
from task_files import ops, refusal, scenarios, write

from harness.core.scenario import Timeline
from harness.tasks import load_suite


def test_generated_suites_take_the_seed_and_their_options():
    def first(spec, seed):
        return next(load_suite(spec, seed).scenarios())

    assert first("cogmem", 1) == first("cogmem", 1) != first("cogmem", 2)
    week, month = (first(f"evolving?length={length}", 0) for length in ("week", "month"))
    assert len(week.memories) < len(month.memories)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("cogmen", "Did you mean 'cogmem'"),
        ("locommo:a.json", "Did you mean 'locomo'"),
        ("missing.jsonl", "missing.jsonl: no such file"),
        ("locomo:missing.json", "missing.json: no such file"),
        ("locomo:", "no such file"),
        ("evolving?lenght=week", "Did you mean 'length'"),
        ("evolving?length=year", "'week', 'month' or 'quarter'"),
        ("core?seed=3", "unknown option"),
    ],
)
def test_a_bad_spec_gets_the_likely_fix(spec, cause):
    assert cause in refusal(spec)


def test_an_iterator_can_be_read_twice():
    suite = load_suite(iter([ops(), *scenarios([ops(id="made")])]))
    assert [[one.id for one in suite.scenarios()] for _ in range(2)] == [["ops", "made"]] * 2


def test_loading_is_lazy(tmp_path):
    path = write(tmp_path / "a.jsonl", [ops(), "not a scenario"])
    assert next(load_suite(path).scenarios()).id == "ops"


@pytest.mark.parametrize(("file", "name"), [("my a:b?.jsonl", "my-a-b"), ("...jsonl", "tasks")])
def test_the_name_is_safe_as_a_folder(tmp_path, file, name):
    assert load_suite(str(write(tmp_path / file, [ops()]))).name == name


@pytest.mark.parametrize(
    ("prefix", "path"),
    [
        ("locomo", "locomo/locomo6.json"),
        ("longmemeval", "longmemeval/longmemeval_sample.json"),
        ("cogmem", "cogmembench/cogmembench_v1.jsonl"),
        ("memora", "memora/weekly"),
    ],
)
def test_a_benchmark_without_its_prefix_gets_a_hint(shared_data, prefix, path):
    assert refusal(shared_data / path).endswith(f"{prefix}:{shared_data / path}")


@pytest.mark.parametrize("prefix", ["locomo", "memora", "clonemem", "longmemeval", "cogmem"])
def test_a_file_of_another_format_is_named(tmp_path, prefix):
    path = write(tmp_path / "a.json", [ops()])
    assert refusal(f"{prefix}:{path}").startswith(f"{path}, ")


def test_bad_input_exits_2_and_writes_nothing(cli, tmp_path):
    write(tmp_path / "a.jsonl", [ops(), ops(id="b", task={"evidence": "m9"})])
    result = cli("run", "a.jsonl")
    assert result.returncode == 2 and "a.jsonl, line 2: task 'b/port'" in result.stderr
    assert not (tmp_path / "runs").exists()


def test_any_suite_can_be_cut_to_some_classes(tmp_path):
    def classes(spec):
        return {task.category for one in scenarios(spec) for task in one.tasks}

    own = write(tmp_path / "a.jsonl", [ops(), ops(id="b", task={"class": "Exact"})])
    assert classes("core?class=update, abstain") == {"update", "abstain"}
    assert classes("evolving?lives=1&class=reasoning") == {"reasoning"}
    assert [one.tasks for one in scenarios(f"{own}?class=exact")] == [scenarios(own)[1].tasks]
    assert load_suite("core?class=update").name == "core-update"
    assert "no class 'updat'. Choose from: Exact, update" in refusal(f"{own}?class=exact,updat")


def test_the_choice_of_classes_does_not_move_where_a_history_pauses():
    [whole], [part] = (
        scenarios("evolving?lives=1"),
        scenarios("evolving?lives=1&class=unanswerable"),
    )
    assert Timeline(part).stops == Timeline(whole).stops and len(part.tasks) < len(whole.tasks)


def test_a_suite_is_still_found_after_a_change_of_folder(tmp_path, monkeypatch):
    write(tmp_path / "q.csv", "prompt,answer\nPort?,8443\n")
    write(tmp_path / "m.csv", "text\nIt is 8443.\n")
    write(tmp_path / "bad.json", ops(task={"evidence": "m9"}))
    monkeypatch.chdir(tmp_path)
    assert refusal("bad.json").startswith("bad.json, line")
    suites = [
        load_suite("q.csv?memories=m.csv"),
        load_suite([ops(memories="m.csv", task={"evidence": 1})]),
    ]
    monkeypatch.chdir(tmp_path.parent)
    assert [next(suite.scenarios()).memories[0].text for suite in suites] == ["It is 8443."] * 2


def test_a_task_gives_its_gold_to_a_users_grader():
    made = scenarios([ops(), ops(id="b", task={"answer": None})])
    assert [one.tasks[0].answer for one in made] == ["8443", None]
