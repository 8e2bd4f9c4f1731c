"""The viewer in headless Chromium. What it shares with the files is tried in both."""

import pytest
from playwright.sync_api import expect

from evalledger.viewer import checker
from support.browser import NAMES
from support.reports import AWKWARD_NAME, record, record_awkward
from support.suites import yes_suite

expect.set_options(timeout=20_000)
ARABIC = "أين طلبي؟"


@pytest.fixture
def url(ledger):
    with ledger.view() as served:
        yield served


@pytest.fixture(params=["viewer", "file"])
def pages(request, ledger):
    """Gives the address of the newest run's page, or of its comparison with an earlier run."""

    def address(before=None):
        if request.param == "viewer":
            path = f"compare?run={before}&run=latest" if before else "runs/latest"
            return request.getfixturevalue("url") + path
        if before:
            ledger.report_diff("r.html", before, "latest", with_content=True)
        else:
            ledger.report("r.html", "latest", with_content=True)
        return "r.html"

    return address


def record_tickets(ledger):
    questions = {"t10": "Señor Straße", "t11": "like t1", "t12": ARABIC, "t1": "plain"}
    outputs = {"t10": "\uff2e\uff2f", "t11": "no", "t12": '{"a":[1.50]}', "t1": "yes"}
    suite = yes_suite([{"id": name, "question": text} for name, text in questions.items()])
    ledger.run(suite, responses=[{"case": n, "output": o} for n, o in outputs.items()], model="m")


def test_search_folds_text_ranks_an_id_first_and_marks_the_hit(ledger, pages, visit):
    record_tickets(ledger)
    page = visit(pages())
    for query, names, marks in [
        ("STRASSE sen\u0303or", ["t10"], ["Señor", "Straße"]),
        ("T1", ["t1", "t10", "t11", "t12"], None),
        ("No match like", ["t11"], None),
        ("passed", ["t1"], ["Passed", "passed"]),
    ]:
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(NAMES)).to_have_text(names)
        if marks:
            expect(page.locator("mark:visible")).to_have_text(marks)


def test_one_click_shows_a_whole_case(ledger, pages, visit):
    record_tickets(ledger)
    page = visit(pages())
    page.locator(".items tr", has_text="t12").first.locator(".findings").first.click()
    titles, texts = (page.locator(f".panes {each}:visible") for each in ("figcaption", "pre"))
    expect(titles).to_have_text(["Input", "Expected", "Output", "Reason"])
    assert texts.all_text_contents()[1:3] == ["yes", '{\n  "a": [\n    1.50\n  ]\n}']
    # The question mark ends the sentence, so it is drawn to the left of the first letter.
    first, last = texts.first.evaluate(
        """(pre, text) => [0, text.length - 1].map((offset) => {
            const range = new Range(), at = pre.textContent.indexOf(text) + offset;
            range.setStart(pre.firstChild, at), range.setEnd(pre.firstChild, at + 1);
            return range.getBoundingClientRect().x / pre.getBoundingClientRect().right;
        })""",
        ARABIC,
    )
    assert last < first
    assert first > 0.9


def test_the_filter_and_the_table_agree_after_back(ledger, pages, visit):
    record_tickets(ledger)
    page = visit(pages())
    search, choice, names = (
        page.get_by_role("searchbox"),
        page.locator("select"),
        page.locator(NAMES),
    )
    search.fill("t1")
    choice.select_option("Passed")
    expect(names).to_have_text(["t1"])
    page.get_by_role("link", name="No match").click()
    expect(names).to_have_count(3)
    for leave in (lambda: None, lambda: page.goto("about:blank")):
        leave()
        page.go_back()
        expect(names).to_have_text(["t1"])
        assert (search.input_value(), choice.input_value()) == ("t1", "passed")


def test_all_changes_can_be_filtered_and_paged(ledger, pages, visit):
    record(ledger, *["yes"] * 310, *["no"] * 30, label="old")
    record(ledger, *["no"] * 310, *["yes"] * 30)
    page = visit(pages("old"))
    status = page.get_by_role("status")
    expect(status).to_contain_text("of 340")
    page.locator("select").select_option("Better")
    expect(status).to_contain_text("of 30, filtered from 340")
    page.get_by_text("Next", exact=True).click()
    expect(page.locator(NAMES).last).to_have_text("340")
    page.locator(".texts summary").last.click()
    titles = ["Input", "Expected", "Output before", "Output after", "Reason before"]
    expect(page.locator(".panes figcaption:visible")).to_have_text(titles)


@pytest.mark.parametrize("width", [360, 1280])
def test_every_kind_of_page_fits_and_keeps_text_as_text(ledger, url, visit, width):
    record_awkward(ledger)
    for output in ("no" * 200, "yes"):
        record(ledger, output, model="m" * 200, label="l" * 200, subject={"commit": "c" * 64})
    page = visit(url, viewport={"width": width, "height": 700})

    def check(title):
        expect(page.locator("h1")).to_contain_text(title)
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("img").count() == 0

    def follow(name, title):
        page.get_by_role("link", name=name, exact=True).first.click()
        check(title)

    check("evalledger/")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_be_focused()
    follow("Models", "Models")
    follow(AWKWARD_NAME, f"Model {AWKWARD_NAME}")
    follow("yes", "Suite yes")
    page.locator(".standings td:last-child").get_by_role("link", name=AWKWARD_NAME).click()
    check(f"{AWKWARD_NAME} on yes")
    page.locator(NAMES).get_by_role("link").click()
    check(f"Case {AWKWARD_NAME}")
    for count, title in ((2, "against"), (3, "side by side")):
        follow("Runs", "Runs")
        for number in range(count):
            page.get_by_role("checkbox").nth(number).check()
        page.get_by_role("button", name="Compare").click()
        check(title)


def test_a_page_that_was_still_checking_updates_itself(ledger, url, visit, monkeypatch):
    record(ledger, "yes")
    monkeypatch.setattr(checker, "PATIENCE_SECONDS", 0)
    page = visit(f"{url}runs/latest")
    expect(page.locator(".headline")).to_have_text(["Qualified", "Open: qualified"])
    expect(page.locator("#pending")).to_have_count(0)


def test_the_viewer_needs_no_script(ledger, url, visit):
    record_tickets(ledger)
    page = visit(f"{url}runs/latest", java_script_enabled=False)
    page.get_by_role("searchbox").fill("senor")
    page.get_by_role("button", name="Search").click()
    expect(page.locator(NAMES)).to_have_text(["t10"])
