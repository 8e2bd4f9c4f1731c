"""The viewer over HTTP: who may read it, and that its pages follow the ledger."""

import json
import signal
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urldefrag, urlsplit

import httpx
import pytest

from evalledger import Ledger, view_bundle
from evalledger.viewer import checker, jobs
from support.cli import command_line, fails, ok
from support.reports import AWKWARD_NAME, Page, record, record_awkward, rows_of
from support.simulator import Forgery, Intruder, rewriting
from support.suites import yes_suite


@contextmanager
def client_of(serving):
    with serving as url, httpx.Client(base_url=url, trust_env=False, timeout=90) as client:
        yield client


@pytest.fixture
def site(ledger):
    with client_of(ledger.view()) as client:
        yield client


def shown(site, path, status=200):
    answer = site.get(path)
    assert answer.status_code == status
    return Page(answer.text)


def test_only_the_printed_url_is_answered(ledger, site):
    record(ledger, "PRIVATE")
    url = urlsplit(str(site.base_url))
    assert url.hostname == "127.0.0.1"
    root = f"http://{url.netloc}"
    refused = [
        *(site.get(root + path) for path in ("/", "/runs/latest", f"{url.path[:-2]}/runs", "/é/")),
        *(site.get("runs/latest", headers={"Host": h}) for h in ("a.test", "localhost.a.test", "")),
    ]
    assert {(each.status_code, "PRIVATE" in each.text) for each in refused} == {(403, False)}
    answer = site.get("runs/latest", headers={"Host": f"localhost:{url.port}"})
    assert "PRIVATE" in answer.text
    for each in (answer, refused[0], site.get("absent")):
        assert each.headers["content-security-policy"].startswith("default-src 'none'; ")
        assert each.headers["referrer-policy"] == "no-referrer"
        assert each.headers["cache-control"] == "no-store"
    assert site.post("runs").status_code == 405


def test_every_link_leads_to_a_page_that_says_how_far_it_was_verified(ledger, site):
    record_awkward(ledger)
    record(ledger, "no", "yes", model="../a?b#c", suite=yes_suite(2, name="x"))
    record(ledger, "yes", "yes", model="../a?b#c", suite=yes_suite(2, name="x"))
    ledger.rescore("latest", yes_suite(2, name="y"), record=True)
    size, seen, waiting = ledger.checkpoint().size, {}, {site.base_url.path}
    while waiting:
        answer = site.get(site.base_url.join(path := waiting.pop()))
        page = seen[path] = Page(answer.raise_for_status().text)
        assert "Verified: a trusted key signed the ledger" in page.text
        assert "<img" not in answer.text
        links = (urldefrag(each.get("href", ""))[0] for tag, each in page.tags if tag == "a")
        waiting |= set(filter(None, links)) - seen.keys()
    kinds = {urlsplit(path).path.rpartition("/")[2] for path in seen}
    assert kinds >= {"", "models", "model", "suite", "runs", "case", "compare", "verify"}
    assert any(f"Case {AWKWARD_NAME}" in page.text for page in seen.values())
    assert ledger.checkpoint().size == size


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("runs/absent", 404, "There is no run absent."),
        ("runs/latest/case?id=9", 404, "has no case 9."),
        ("suite?name=absent", 404, "No run has the suite absent."),
        ("model", 404, "No run has the model"),
        ("compare?run=latest", 400, "Choose two or more runs"),
        (f"runs/latest?page={'9' * 30}", 200, "There is no such page."),
        ("runs?page=-1&q=%00%ff&show=x", 200, "Nothing matches."),
        ("runs/latest?page=x&q=%00%ff'%22&show=%00", 200, "Nothing matches."),
    ],
)
def test_a_bad_address_is_explained(ledger, site, path, status, said):
    record(ledger, "yes")
    assert said in shown(site, path, status).text


def test_runs_are_paged_and_filtered(ledger, site):
    for number in range(27):
        output, tags = "yes" if number % 9 else "no", {"branch": f"b{number % 2}"}
        record(ledger, output, label=f"build-{number}", model=f"m{number}", tags=tags)

    def labels(query):
        return [row.split()[4] for row in rows_of(site.get(f"runs?{query}").text, "runs")]

    assert labels("page=2") == ["build-1", "build-0"]
    assert labels("show=Not+qualified") == ["build-18", "build-9", "build-0"]
    assert labels("show=Not+qualified&q=BRANCH=b0") == ["build-18", "build-0"]
    assert labels("q=build-2")[:2] == ["build-2", "build-26"]
    assert labels("model=m3") == ["build-3"]
    last = rows_of(site.get("suite?name=yes&page=2").text, "standings")
    assert [row.split()[0] for row in last] == ["m9", "m0"]


def test_it_follows_a_ledger_that_is_written_to(database):
    with Ledger.create() as ledger, client_of(ledger.view()) as site:
        assert "0 runs" in shown(site, "").text
        first = record(ledger, "yes", suite=yes_suite([{"question": "PRIVATE"}]))
        assert shown(site, f"runs/{first}").headlines == ["Qualified", "Open: qualified"]
        second = record(ledger, "SECRET", suite=yes_suite([{"question": "PRIVATE"}]))
        assert shown(site, f"runs/{first}").headlines == ["Qualified", "Closed: not qualified"]
        ledger.void(second, "Staging")
        assert shown(site, f"runs/{second}").headlines[0] == "Voided: not qualified"
        paths = [f"runs/{second}{rest}" for rest in ("", "/case?id=1", "?q=secret")]
        paths.append(f"compare?run={first}&run={second}")
        assert all("SECRET" in site.get(path).text for path in paths)
        ledger.erase(second, "Asked to", cases=["1"])
        for source in (site.get(path).text for path in paths):
            assert "SECRET" not in source
            assert "PRIVATE" not in source
        assert "not every answer could be judged again" in shown(site, paths[0]).text


@pytest.fixture
def held(monkeypatch):
    """Stops a replay at its second case, until `go` is set."""
    reached, go, case_item = threading.Event(), threading.Event(), jobs.items.case_item

    def slowly(line):
        if line.id == "2":
            reached.set()
            go.wait(60)
        return case_item(line)

    monkeypatch.setattr(jobs.items, "case_item", slowly)
    monkeypatch.setattr("evalledger.viewer.index._ROWS_AT_ONCE", 1)
    yield reached, go
    go.set()


def test_a_page_shows_what_is_known_while_the_rest_is_checked(ledger, site, held, monkeypatch):
    reached, go = held
    record(ledger, "first", "second")
    site.get("runs")
    monkeypatch.setattr(checker, "PATIENCE_SECONDS", 0)
    site.get("runs/latest")
    assert reached.wait(60)
    page = shown(site, "runs/latest")
    assert page.headlines == ["Not qualified", "Being checked"]
    for said in ("the run is not yet replayed", "1 of 2 answers so far", "Output first"):
        assert said in page.text
    assert "Being checked" in shown(site, "runs/latest/case?id=2", 202).text
    record(ledger, "yes")
    assert "The ledger has grown." in shown(site, "runs").text
    go.set()
    monkeypatch.setattr(checker, "PATIENCE_SECONDS", 60)
    page = shown(site, "runs/latest")
    assert "every answer was judged again" in page.text
    assert "Still checking" not in page.text


def test_text_that_is_erased_during_a_replay_is_never_shown(ledger, site, held, monkeypatch):
    reached, go = held
    record(ledger, "SECRET", "second")
    site.get("runs")
    monkeypatch.setattr(checker, "PATIENCE_SECONDS", 0)
    site.get("runs/latest")
    assert reached.wait(60)
    # The purge waits for the replay's reader, but the erasure is committed before that.
    erasing = threading.Thread(target=ledger.erase, args=("latest", "Asked to"))
    size = ledger.checkpoint().size
    erasing.start()
    while ledger.checkpoint().size == size:
        erasing.join(0.02)
    assert "SECRET" not in site.get("runs/latest").text
    go.set()
    erasing.join()
    monkeypatch.setattr(checker, "PATIENCE_SECONDS", 60)
    assert "output erased" in (source := site.get("runs/latest").text)
    assert "SECRET" not in source


def test_a_signed_wrong_record_is_called_wrong(ledger):
    record(ledger, "no", label="old")
    record(ledger, "yes", model="another")
    with rewriting(ledger) as intruder:
        intruder.edit(intruder.find("RunConcluded"), b'"NOT_QUALIFIED"', b'"QUALIFIED"')
    with client_of(ledger.view()) as site:
        assert "Closed: corrupted" in shown(site, "").text
        assert shown(site, "runs/old").headlines == ["The record is wrong", "Closed: corrupted"]
        assert shown(site, "compare?run=old&run=latest").headlines == ["The record is wrong"]
        assert shown(site, "runs/latest").headlines == ["Qualified", "Open: qualified"]


def test_damage_closes_every_page(ledger, site):
    record(ledger, "no", label="old")
    record(ledger, "yes", model="another")
    assert shown(site, "runs/latest").headlines[0] == "Qualified"
    intruder = Intruder()
    intruder.edit(intruder.find("ComparatorJudged"), b'"passed":false', b'"passed":true')
    for path in ("runs/old", "runs/latest", ""):
        assert shown(site, path, 409).headlines == ["The evidence is wrong"]


def test_a_bundle_is_verified_before_it_is_served(ledger, verifier_key, move_to):
    record(ledger, "PRIVATE-1", "PRIVATE-2")
    ok("export", "latest", "--case", "2", "--out", "bundle.zip")
    forgery = Forgery("bundle.zip")
    forgery.members["report.html"] = b"edited"
    move_to("auditor")
    fails(4, "SIGNER_UNKNOWN", "view", "--bundle", "bundle.zip")
    fails(3, "MEMBER_CHANGED", "view", "--bundle", forgery.save(), "--key", verifier_key)
    with client_of(view_bundle("bundle.zip", keys=[verifier_key])) as site:
        assert "cannot rule out other attempts" in shown(site, "").text
        page = shown(site, "runs/latest")
        assert "a trusted key signed the bundle" in page.text
        assert ("PRIVATE-1" in page.text, "PRIVATE-2" in page.text) == (False, True)


def test_the_command_prints_its_url_and_leaves_nothing_behind(ledger, tmp_path, monkeypatch):
    record(ledger, "SECRET")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with subprocess.Popen(command_line("view", "--json"), stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["data"]["url"]
            while "SECRET" not in httpx.get(f"{url}runs/latest", trust_env=False).text:
                assert server.poll() is None
            fails(4, "CANNOT_LISTEN", "view", "--port", urlsplit(url).port)
        finally:
            server.send_signal(signal.SIGTERM)
        assert (server.stdout.read(), server.wait()) == (b"", 0)
    files = [
        each for place in (scratch, Path("home")) for each in place.rglob("*") if each.is_file()
    ]
    assert [each for each in files if b"SECRET" in each.read_bytes()] == []
