"""Reports that the real pydantic-evals writes."""

import pytest

from support.logs import codes, imported, level, policy, values
from support.shared import read_json
from support.simulator import stored_bytes
from support.tools import run_tool

pytestmark = pytest.mark.usefixtures("ledger")


@pytest.mark.parametrize("repeat", [1, 3])
def test_a_report_gives_the_tools_own_averages(tmp_path, repeat):
    run_tool("pydantic_evals", tmp_path, repeat)
    run, averages = imported("report.json"), read_json("averages.json")
    own = {"assertions": averages["assertions"], **averages["scores"]}
    each = {"EqualsExpected": 0.75, "Contains": 0.75, "polite": 1}
    assert values(run) == pytest.approx(own | each)
    assert (run["suite"], run["identity"]["runtime"]["model"]) == ("shouting", "lab:m")
    assert (run["counts"]["judged"], run["counts"]["answered"]) == (5 * repeat, 4 * repeat)
    assert (codes(run), level(run)) == (["SAMPLES_FAILED", "SAMPLES_UNSCORED"], "recomputed")
    assert b"is down" not in stored_bytes(".evalledger")

    # The case that failed, and the one whose evaluator did, count against a threshold.
    assert imported("report.json", *policy("polite", min=0.61))["verdict"] == "NOT_QUALIFIED"
    assert imported("report.json", *policy("polite", min=0.6))["verdict"].startswith("QUALIFIED")
