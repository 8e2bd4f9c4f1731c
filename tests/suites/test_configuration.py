from pathlib import Path

import pytest

from support.cli import ask, fails, ok, spawn, text
from support.suites import run_of, suite_folder

MARKER = "Zq9marker41xKe7"


def configure(settings):
    Path("evalledger.toml").write_text(settings)


def test_flags_beat_variables_which_beat_the_file(ledger, monkeypatch):
    configure('model = "filed"\nprovider = "filed"\nadapter = "filed"\n')
    monkeypatch.setenv("EVALLEDGER_MODEL", "set")
    monkeypatch.setenv("EVALLEDGER_PROVIDER", "set")
    sources = ok("config", "show", "--sources")["sources"]
    assert sources["provider"] == "environment EVALLEDGER_PROVIDER"
    assert (sources["adapter"], sources["retain"]) == (
        f"file {Path.cwd()}/evalledger.toml",
        "default",
    )
    recorded = ok(*run_of(suite_folder()), status=1)["settings"]
    assert [recorded[name] for name in ("model", "provider", "adapter")] == ["m", "set", "filed"]
    assert recorded["sources"] == {"model": "flag", "provider": "environment", "adapter": "file"}


def test_an_authoritative_file_yields_only_to_places_and_secrets(ledger, monkeypatch):
    configure('retain = "none"\nledger = "elsewhere"\n[config]\nenvironment_overrides = false\n')
    monkeypatch.setenv("EVALLEDGER_RETAIN", "all")
    monkeypatch.setenv("EVALLEDGER_RETAINS", "all")
    monkeypatch.setenv("EVALLEDGER_LEDGER", ledger.location)
    found = ok("doctor")
    assert (found["settings"]["retain"], found["settings"]["ledger"]) == ("none", ledger.location)
    warnings = {each["name"]: each["detail"] for each in found["checks"] if each["status"] != "ok"}
    assert warnings == {
        "EVALLEDGER_RETAIN": "it is ignored",
        "EVALLEDGER_RETAINS": "it is not a setting",
    }


def test_no_unprefixed_variable_changes_anything(ledger):
    stray = dict.fromkeys(
        ["PERSISTENCE_MODULE", "TZINFO_TOPIC", "CIPHER_KEY", "SQLITE_DBNAME", "MODEL", "RETAIN"],
        "x",
    )
    assert (
        spawn(*run_of(suite_folder()), LEDGERAPPLICATION_PERSISTENCE_MODULE="x", **stray).returncode
        == 1
    )
    assert ledger.replay("latest").level == "rederived"


@pytest.mark.parametrize(
    "settings", ["retian = 1", "concurrency = 0", 'signing_key = "x"', "[config]\nother = 1"]
)
def test_a_bad_setting_names_its_source(settings):
    configure(settings)
    assert "evalledger.toml" in fails(2, "BAD_SETTING", "config", "show")["message"]


def test_no_secret_is_shown(ledger, monkeypatch):
    for name, value in {
        "SIGNING_KEY": MARKER,
        "API_KEY_ENV": MARKER,
        "ENDPOINT": f"https://me:{MARKER}@localhost/{MARKER}?key={MARKER}",
    }.items():
        monkeypatch.setenv(f"EVALLEDGER_{name}", value)
    assert MARKER not in text("doctor").output
    for url in (f"postgresql://me:{MARKER}@localhost/db", f"postgresql:///db?password=a@{MARKER}"):
        monkeypatch.setenv("EVALLEDGER_LEDGER", url)
        assert MARKER not in text("config", "show", "--sources").output
    assert ok("config", "show")["settings"]["endpoint"] == "localhost"


def test_doctor_says_what_is_not_ready():
    configure('endpoint = "http://localhost/v1"\napi_key_env = "ABSENT_KEY"\n')
    found = ask("doctor")
    failed = [each["name"] for each in found.data["checks"] if each["status"] == "failed"]
    assert (found.status, failed) == (4, ["ledger", "endpoint"])
