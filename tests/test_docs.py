"""The examples in the docs, run as a reader would: each page in order, in an empty folder.

A block with `title="name"` is saved as that file. A `python` block is executed, and so is each
`harness` line of an `sh` block.
"""

import os
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest

from harness.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def examples(page):
    blocks = BLOCK.findall(page.read_text())
    return [block for block in blocks if block[0] in ("python", "sh") or block[1]]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_work(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setitem(sys.modules, "example", script := ModuleType("example"))
    for language, title, text in examples(page):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), vars(script))
        else:
            for line in re.findall(r"^harness .*", text.replace("\\\n", " "), re.MULTILINE):
                monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
                with pytest.raises(SystemExit) as ending:
                    main()
                assert not ending.value.code, line


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("reports/**/*.md")], ids=lambda p: p.name)
def test_links_exist(page):
    text = BLOCK.sub("", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs, f"{target}#{anchor}"
