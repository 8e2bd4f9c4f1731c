import shutil

from support.cli import ok
from support.suites import edit, fractions, own_suite, run_of


def test_the_example_gives_its_figures_and_needs_no_file_afterwards(verifier_key, move_to):
    folder = own_suite()
    run = ok(*run_of(folder), status=1)
    assert run["verdict"] == "NOT_QUALIFIED"
    assert fractions(run) == {"correct": (7, 10), "one_word": (8, 10), "unansweredRate": (1, 10)}
    shutil.rmtree(folder)

    assert ok("replay", "latest")["evidence"]["rederived"] == 10
    ok("export", "latest", "--out", "plain.zip")
    ok("export", "latest", "--out", "full.zip", "--with-content")
    ok("export", "latest", "--out", "one.zip", "--case", "t02")
    move_to("auditor")
    for bundle, rederived in [("plain.zip", 0), ("full.zip", 10), ("one.zip", 1)]:
        [replayed] = ok("verify", bundle, "--key", verifier_key)["runs"]
        assert replayed["verdict"] == "NOT_QUALIFIED"
        assert replayed["evidence"]["rederived"] == rederived


def test_rescore_shows_the_flips_of_a_changed_check(ledger):
    folder = own_suite()
    ok(*run_of(folder), status=1)
    edit(folder / "suite.toml", 'kind = "equals"', 'kind = "contains"')
    rescored = ok("rescore", "latest", "--suite", folder / "suite.toml")
    assert fractions(rescored)["correct"] == (8, 10)
    assert [(each["case"], each["cause"]) for each in rescored["changes"]] == [
        ("t08", "comparator")
    ]
