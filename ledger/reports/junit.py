"""JUnit XML, in which a run is a test suite. It fails when the verdict or the release gate does.

A policy may allow some cases, or a threshold that is not critical, to fail. In a run that
qualifies those are *skipped*, with the finding as the message, so that CI agrees with the verdict.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.sax.saxutils import escape, quoteattr

from evalledger.reports import standing
from evalledger.reports.dossier import Dossier, ReportedRun
from evalledger.reports.measures import gated
from evalledger.wording import counted, visible

State = Literal["failure", "error", "skipped"] | None
_CASES_NAMED = 100


class _Test(NamedTuple):
    group: str
    name: str
    state: State
    message: str
    body: str = ""
    seconds: float | None = None


def _verdict_state(run: ReportedRun) -> State:
    found = run.replay
    if found is None or run.fault:
        return "error"
    if found.falls_short or found.status != "concluded" or found.voided or found.revocations:
        return "failure"
    return None if standing.is_plain(run) else "skipped"


def _decisions(run: ReportedRun, dossier: Dossier) -> Iterator[_Test]:
    own, gate = standing.standing(run), standing.gate_standing(run)
    verdict = run.replay.verdict if run.replay and not run.fault else None
    message = f"{own.headline}{f' ({verdict})' if verdict else ''}. {own.meaning}"
    body = "\n".join([*standing.reasons(run), *standing.evidence(run)])
    yield _Test("decision", "verdict", _verdict_state(run), message, body)
    state: State = "skipped"
    if run.counts and (verdict or _verdict_state(run) != "skipped"):
        state = None if run.gate and run.gate.passed else "failure"
    body = "\n".join(standing.gate_reasons(run, dossier))
    yield _Test("decision", "release gate", state, f"{gate.headline}. {gate.meaning}", body)


def _policy(run: ReportedRun, missed: State) -> Iterator[_Test]:
    if run.replay is None or run.fault:
        return
    for gate in run.replay.gates:
        cases = run.replay.failed_gates.get(gate, [])
        message, body = f"Broken in {counted(len(cases), 'case')}.", "\n".join(cases[:_CASES_NAMED])
        yield _Test("gates", gate, "failure" if cases else None, message, body)
    states: dict[str, State] = {"good": None, "bad": "failure", "warn": missed, "none": "skipped"}
    for each in gated(run.replay):
        message = f"{each.state}: {each.result}."
        yield _Test("thresholds", f"{each.name} {each.requirement}", states[each.tone], message)


def _cases(run: ReportedRun, missed: State) -> Iterator[_Test]:
    allowed = "Failed, within what the policy allows: " if missed == "skipped" else ""
    for line in run.cases or ():
        yield _Test(
            "cases",
            line.name,
            None if line.passed else missed,
            allowed + line.findings.replace("\n", "; "),
            "\n\n".join(f"{name}:\n{text}" for name, text in line.texts.items()),
            None if line.latency_ms is None else line.latency_ms / 1000,
        )


def _attributes(**values: object) -> str:
    pairs = ((name, visible(str(value))) for name, value in values.items() if value is not None)
    return "".join(f" {name}={quoteattr(value)}" for name, value in pairs)


def _totals(states: Counter[State]) -> str:
    return _attributes(
        tests=states.total(),
        failures=states["failure"],
        errors=states["error"],
        skipped=states["skipped"],
    )


def _element(suite: str, test: _Test) -> str:
    time = None if test.seconds is None else f"{test.seconds:.3f}"
    start = f"<testcase{_attributes(classname=f'{suite}.{test.group}', name=test.name, time=time)}"
    if test.state:
        body = escape(visible(test.body))
        inner = f"<{test.state}{_attributes(message=test.message)}>{body}</{test.state}>"
    elif test.group == "decision":
        output = escape(visible("\n".join([test.message, test.body])))
        inner = f"<system-out>{output}</system-out>"
    else:
        return f"    {start}/>\n"
    return f"    {start}>{inner}</testcase>\n"


def render(dossier: Dossier) -> Iterator[str]:
    suites = []
    for run in dossier.subjects:
        missed: State = "skipped" if standing.qualifies(run) else "failure"
        tests = [*_decisions(run, dossier), *_policy(run, missed)]
        states = Counter(test.state for test in tests)
        if tally := run.tally:
            states.update({missed: tally.failed, None: tally.total - tally.failed})
        suites.append((run, missed, tests, states))
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    totals = _totals(sum((states for *_, states in suites), Counter[State]()))
    yield f'<testsuites name="evalledger"{totals}>\n'
    for run, missed, tests, states in suites:
        suite = run.started.suite
        # CI follows a test from run to run by its suite's name, so the run is only a property.
        named = _attributes(name=suite, timestamp=run.started_at[:19])
        yield f"  <testsuite{named}{_totals(states)}>\n    <properties>\n"
        facts = {"run": run.name, "run_id": run.id, "declared_id": run.started.declared_id}
        for name, value in (facts | {"model": run.started.runtime.model}).items():
            yield f"      <property{_attributes(name=name, value=value)}/>\n"
        yield "    </properties>\n"
        for group in (tests, _cases(run, missed)):
            yield from (_element(suite, test) for test in group)
        yield "  </testsuite>\n"
    yield "</testsuites>\n"
