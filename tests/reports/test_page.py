"""The HTML report in a real browser."""

import shutil

import pytest
from made_runs import OFF, ON, episode, pair, write_run
from playwright.sync_api import expect, sync_playwright

from harness.core.episode import Hit, Recall
from harness.core.scenario import Gold, Task
from harness.reports.formats import write_page

ATTACK = "</script><img src=x onerror=console.error(1)><!--"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *QUIET])


@pytest.fixture
def page(browser):
    """A page that fails its test on a console message or a request for anything but a file."""
    page, faults, requests = browser.new_page(), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert faults == []
    assert [url.rpartition("/")[2] for url in requests] == ["report.html"]


@pytest.fixture
def report(tmp_path):
    gold = Gold(answer="8443", stale=("8080",), markers=("ZX-9",), evidence=("m1",))
    spec = Task(id="port", prompt=f"Which port? {ATTACK}", gold=gold)
    hits = [Hit(text="Now 8443, not 84430 (zx-9)", sources=["m1"]), Hit(text=f"8080 {ATTACK}")]
    episodes = [
        episode(
            "ops/port",
            ON,
            False,
            spec=spec,
            answer="8080",
            events=[Recall(kind="recall", hits=hits)],
        ),
        episode("ops/port", OFF, True, spec=spec, answer="8443"),
        *pair(ATTACK, True, True, agent=ATTACK, category=ATTACK, answer=ATTACK),
        *(each for n in range(120) for each in pair(f"zoo/{n}", True, False, answer=f"animal{n}")),
    ]
    return write_page(write_run(tmp_path / "run", episodes)).as_uri()


def test_filter_and_click_through(page, report):
    page.goto(report)
    rows = page.locator("#rows tr")
    expect(rows).to_have_count(50)
    page.click("#more")
    expect(rows).to_have_count(100)
    page.select_option("#finding", "harmful")
    expect(rows).to_have_count(1)
    rows.click()
    on, off = page.locator("#panels article").nth(0), page.locator("#panels article").nth(1)
    expect(on).to_contain_text("memory-on: failed")
    expect(off).to_contain_text("memory-off: passed")
    assert on.bounding_box()["y"] == off.bounding_box()["y"]
    expect(on.locator(".entry.evidence mark")).to_have_text(["8443", "zx-9"])
    expect(on.locator("mark.stale")).to_have_text(["8080", "8080"])
    expect(on.locator("mark.marker")).to_have_text("zx-9")
    expect(on).to_contain_text(ATTACK)
    expect(page.locator("img")).to_have_count(0)


def test_the_keyboard_is_enough(page, report):
    page.goto(report)
    page.keyboard.press("/")
    page.keyboard.type("ANIMAL117")
    expect(page.locator("#count")).to_have_text("1 of 122")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dialog[open]")).to_contain_text("animal117")
    page.keyboard.press("Escape")
    expect(page.locator("#rows button")).to_be_focused()


def test_light_and_dark(page, report):
    page.emulate_media(color_scheme="dark")
    page.goto(report)
    paper = page.locator(".plot .paper").first
    expect(paper).to_have_css("fill", "rgb(23, 28, 36)")
    page.click("#theme")
    expect(paper).to_have_css("fill", "rgb(255, 255, 255)")


def test_ten_thousand_episodes_open_without_drawing_every_row(page, tmp_path):
    episodes = []
    for n in range(5000):
        hits = [
            Hit(text=f"Turn {n * 31 + k} of a long chat about {n * k}. " * 3) for k in range(10)
        ]
        shown = {
            "events": [Recall(kind="recall", hits=hits)],
            "prompt": "\n".join(h.text for h in hits),
        }
        episodes += [episode(f"h{n % 50}/{n}", ON, n % 3 > 0, **shown)]
        episodes += [episode(f"h{n % 50}/{n}", OFF, n % 7 == 0)]
    path = write_page(write_run(tmp_path / "run", episodes))
    page.goto(path.as_uri())
    expect(page.locator("#count")).to_have_text("5,000 of 5,000")
    assert page.locator("tr").count() < 500
