"""Suites by name, by path, or as objects. All are read lazily, and checked as they are read.

The loaders are imported where they are used, since a report needs only `benchmarks.protocol_of`.
"""

import ast
import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from harness.core.errors import InputError, unknown
from harness.core.scenario import Scenario, Suite
from harness.core.text import fold
from harness.plugins.specs import split_options, typed_options

SuiteSpec = str | os.PathLike[str] | Suite | Iterable[Scenario | Mapping[str, object]]

_FEW_SCENARIOS = 32
_FEW_CHARS = 10_000_000


def load_suite(spec: SuiteSpec, seed: int = 0) -> Suite:
    from harness.tasks.checks import checked

    if isinstance(spec, Suite):
        suite = checked(spec, spec.name)
    elif isinstance(spec, str | os.PathLike):
        suite = _typed(os.fspath(spec), seed, is_path=not isinstance(spec, str))
    else:
        from harness.tasks.own import listed_suite

        suite = listed_suite([spec] if isinstance(spec, Scenario | Mapping) else list(spec))
    return replace(suite, name=re.sub(r"[^\w.-]+", "-", suite.name)[:60].strip(".-") or "tasks")


def read_once(suite: Suite) -> Suite:
    """For one command's passes over a suite. One scenario, or a few small ones, stay in memory."""
    whole: list[Scenario] = []

    def first_pass() -> Iterator[Scenario]:
        kept, chars, fits = list[Scenario](), 0, True
        for scenario in suite.scenarios():
            if fits:
                kept.append(scenario)
                chars += sum(len(memory.text) for memory in scenario.memories)
                fits = len(kept) == 1 or (len(kept) <= _FEW_SCENARIOS and chars <= _FEW_CHARS)
                # A folder's files are used later, so they must be checked for edits again.
                fits &= not any(task.folder for task in scenario.tasks)
            if not fits:
                kept.clear()
            yield scenario
        whole[:] = kept

    return replace(suite, scenarios=lambda: iter(whole) if whole else first_pass())


def describe_suites() -> dict[str, str]:
    """Each suite's name, and the first line of its docstring. None is imported for that."""
    from harness.tasks import benchmarks, generated

    described = {}
    for kind in (generated, benchmarks):
        for name in kind.NAMES:
            source = Path(kind.__path__[0], f"{name}.py").read_bytes()
            line = (ast.get_docstring(ast.parse(source)) or name).splitlines()[0]
            how = "Downloads, or" if re.search(rb"(?m)^SOURCE\b", source) else "Write"
            described[name] = line if kind is generated else f"{line} {how} {name}:PATH."
    return described


def _typed(spec: str, seed: int, is_path: bool) -> Suite:
    from harness.tasks.reading import refusing_os_errors

    name, options = (spec, {}) if is_path or os.path.lexists(spec) else split_options(spec)
    classes = options.pop("class", None)
    here = f"{Path.cwd()}{os.sep}"

    @contextmanager
    def naming_paths_as_typed() -> Iterator[None]:
        try:
            with refusing_os_errors(spec):
                yield
        except InputError as error:
            if here in spec:
                raise
            raise InputError(re.sub(rf"(?<![\w./-]){re.escape(here)}", "", str(error))) from None

    def scenarios() -> Iterator[Scenario]:
        with naming_paths_as_typed():
            yield from loaded.scenarios()

    with naming_paths_as_typed():
        loaded = _at_path(_existing(name), {}) if is_path else _named(name, options, seed)
    suite = replace(loaded, scenarios=scenarios)
    return suite if classes is None else _of_classes(suite, classes)


def _of_classes(suite: Suite, typed: str) -> Suite:
    """Only the tasks of some classes, each still with its whole history."""
    wanted = sorted(set(map(fold, typed.split(","))))

    def scenarios() -> Iterator[Scenario]:
        classes: set[str] = set()
        for scenario in suite.scenarios():
            if scenario.stream:
                raise InputError(f"{scenario.id} is a stream, which cannot be run by class")
            classes.update(task.category for task in scenario.tasks)
            if tasks := [task for task in scenario.tasks if fold(task.category) in wanted]:
                unasked = [task for task in scenario.tasks if fold(task.category) not in wanted]
                ids = set(map(scenario.full_id, unasked))
                repairs = [it for it in scenario.repairs if it.where.split(": ")[0] not in ids]
                yield replace(scenario, tasks=tasks, unasked=unasked, repairs=repairs)
        for name in wanted:
            if name not in map(fold, classes):
                choices = ", ".join(sorted(classes))
                raise InputError(f"{suite.name} has no class {name!r}. Choose from: {choices}")

    # Under its own name, so that a part is never taken for the whole, or run in its folder.
    return replace(suite, name="-".join([suite.name, *wanted]), scenarios=scenarios, whole=suite)


def _named(name: str, options: Mapping[str, str], seed: int) -> Suite:
    from harness.tasks import benchmarks, generated
    from harness.tasks.checks import checked

    prefix, colon, path = name.partition(":")
    if name in generated.NAMES:
        module = import_module(f"{generated.__name__}.{name}")
        return checked(_call(module.load, options, seed=seed), name)
    if prefix in benchmarks.PREFIXES:
        module = benchmarks.module_of(prefix)
        if not colon and not hasattr(module, "SOURCE"):
            raise InputError(f"{prefix} has no download: write {prefix}:PATH")
        file = _existing(path) if colon else None
        return checked(_call(module.load, options, path=file, seed=seed), path or name)
    if os.path.lexists(name) or (not colon and re.search(r"[./\\]", name)):
        return _at_path(_existing(name), options)
    if colon:
        raise unknown("format", prefix, benchmarks.PREFIXES)
    raise unknown("suite", name, [*generated.NAMES, *benchmarks.NAMES])


def _existing(typed: str) -> Path:
    path = Path(typed).expanduser() if typed.startswith("~/") else typed
    if not os.path.lexists(path):
        raise InputError(f"{typed or 'the path after the colon'}: no such file or folder")
    return Path(path).absolute()  # it is read again as it runs, and an adapter may change folder


def _at_path(path: Path, options: Mapping[str, str]) -> Suite:
    from harness.tasks.own import own_suite

    if path.is_dir():
        from harness.tasks.folders import folder_suite, is_task_folders

        if is_task_folders(path):
            return _call(folder_suite, options, path=path)
    return _call(own_suite, options, path=path)


def _call(load: Callable[..., Suite], options: Mapping[str, str], **given: object) -> Suite:
    """Calls a loader with the user's options, and whichever of `given` it takes."""
    parameters = inspect.signature(load).parameters
    for name in options:
        if name in given or name not in parameters:
            known = [parameter for parameter in parameters if parameter not in given]
            raise unknown("option of this suite", name, [*known, "class"])
    taken = {name: value for name, value in given.items() if name in parameters}
    return load(**taken, **typed_options(load, options))
