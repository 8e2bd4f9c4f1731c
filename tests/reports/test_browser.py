"""The pages in headless Chromium, opened from local files."""

from pathlib import Path

import pytest

from support import migration
from support.browser import NAMES
from support.cli import ok
from support.reports import AWKWARD_NAME, record, record_awkward, report


def test_cases_are_paged_filtered_and_printed(ledger, visit, monkeypatch):
    # As in a run with a score for each case, some results are not in the shared list.
    monkeypatch.setattr("evalledger.reports.embedded._MOST_SHARED_LOOKS", 1)
    record(ledger, *(f"wrong {n}" if n % 50 == 0 else "yes" for n in range(1, 301)))
    report("latest", "--with-failures")
    page = visit()
    names, status = page.locator(NAMES), page.get_by_role("status")
    assert names.all_inner_texts()[:8] == ["50", "100", "150", "200", "250", "300", "1", "2"]
    page.get_by_role("button", name="Next").click()
    assert (status.inner_text(), names.first.inner_text()) == ("16 to 30 of 300", "10")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert names.count() == 300
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert status.inner_text() == "16 to 30 of 300"
    page.get_by_role("combobox").select_option("Failed")
    assert status.inner_text() == "1 to 6 of 6, filtered from 300"
    page.get_by_role("searchbox").fill("WRONG 25")
    assert names.all_inner_texts() == ["250"]
    page.get_by_role("searchbox").fill("absent")
    assert status.inner_text() == "Nothing matches."
    page.get_by_role("link", name="No match").click()
    assert names.count() == 6

    plain = visit(java_script_enabled=False)
    assert plain.locator(".headline").first.inner_text() == "Qualified"
    assert plain.locator(NAMES).first.inner_text() == "50"
    assert "The first 100 of 300" in plain.get_by_role("status").inner_text()
    assert not plain.get_by_role("searchbox").is_visible()


@pytest.mark.parametrize("scripts", [True, False])
def test_a_failed_gate_leads_to_its_case(ledger, visit, tmp_path, monkeypatch, scripts):
    monkeypatch.setattr("evalledger.reports.embedded.LINKS_FOR_A_GATE", 1)
    responses = migration.responses(node=migration.WRONG, python=migration.WRONG)
    ok(*migration.run_arguments(tmp_path, responses), status=1)
    report("latest")
    page = visit(java_script_enabled=scripts)
    page.locator(".gate").get_by_role("link", name="act/node").first.click()
    found = page.locator(NAMES if scripts else "tr:target td:first-child")
    assert found.all_inner_texts() == ["act/node"]
    page.locator(".gate").get_by_role("link", name="all 2 cases").first.click()
    assert page.locator(NAMES).count() == (2 if scripts else 7)


def test_text_stays_text_and_only_the_pages_own_script_runs(ledger, visit):
    record_awkward(ledger)
    report("latest", "--with-content")
    page = visit()
    assert page.title() == f"Voided: not qualified · {AWKWARD_NAME}"
    assert page.locator(NAMES).all_inner_texts() == [AWKWARD_NAME]
    assert page.locator(".texts pre").nth(2).text_content().startswith(AWKWARD_NAME)
    assert page.locator("img").count() == 0

    with Path("r.html").open("a") as file:
        file.write("<script>document.title = 'ran'</script>")
    assert visit().title() != "ran"
    assert "Content Security Policy" in visit.incidents.pop()


def test_every_page_fits_a_phone_and_prints_dark_on_white(ledger, visit):
    record(ledger, "no", label="old")
    record(ledger, "no" * 200, model="m" * 200, label="l" * 200)
    ok("report", "--all", "--out", "all.html")
    ok("diff", "old", "latest", "--with-content", "--out", "diff.html")
    ok("compare", "old", "latest", "old", "--out", "compare.html")
    report("latest", "--with-content")
    background = "getComputedStyle(document.body).backgroundColor"
    for name in ("r.html", "diff.html", "compare.html", "all.html"):
        page = visit(name, viewport={"width": 360, "height": 700}, color_scheme="dark")
        page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(background) == "rgb(20, 23, 28)"
        page.emulate_media(media="print")
        assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_a_link_on_the_ledgers_page_opens_its_run(ledger, visit):
    run = record(ledger, "yes", label="nightly")
    record(ledger, "yes", model="another")
    report("--all")
    page = visit()
    assert not page.locator(f"#run-{run}").is_visible()
    page.get_by_role("link", name="nightly", exact=True).click()
    page.locator(f"#run-{run}").get_by_role("searchbox").wait_for()
    assert page.get_by_role("status").inner_text() == "1 to 1 of 1"


def test_the_overview_is_filtered_and_prints_alone(ledger, visit):
    for number in range(12):
        record(ledger, "no" if number % 4 == 0 else "yes", model=f"Modèle-{number}")
    report("--all")
    page = visit()
    rows = page.locator(".standings tbody tr:visible b:first-child >> bdi")
    assert rows.count() == 10
    page.get_by_role("button", name="Show all 12").first.click()
    assert rows.count() == 12
    page.get_by_role("searchbox").fill("closed MODELE")
    assert rows.all_inner_texts() == ["Modèle-8", "Modèle-4", "Modèle-0"]
    assert page.locator(".run:visible").count() == 3
    page.emulate_media(media="print")
    assert (rows.count(), page.locator(".run:visible").count()) == (3, 0)
