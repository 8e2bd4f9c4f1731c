"""Attempts at a plain suite, made as a team would make them."""

from contextlib import suppress

from support.provider import Provider, Reply, completion
from support.suites import yes_suite


def quiz(cases=20, least=0.9, **members):
    return yes_suite(cases, threshold=[{"metric": "correct", "min": least}], **members)


def numbers_of(suite):
    return [int(case["question"][1:]) for case in suite["dataset"]["cases"]]


class Team:
    """Records attempts from one source. A question's number says whether it is missed or lost."""

    def __init__(self, ledger, source):
        self.ledger, self.source = ledger, source
        self.provider = Provider()

    def __enter__(self):
        self.provider.__enter__()
        return self

    def __exit__(self, *exception):
        self.provider.__exit__()

    def options(self, **options):
        live = {"endpoint": self.provider.url} if self.source == "live" else {}
        return {"model": "m", **live, **options}

    def run(self, suite, missed=(), lost=(), **options):
        def output(number):
            return "no" if number in missed else "yes"

        options = self.options(**options)
        if self.source == "live":
            self.provider.answer = lambda seen: (
                Reply(500)
                if int(seen.question.strip()[1:]) in lost
                else completion(output(int(seen.question.strip()[1:])), model=options["model"])
            )
            return self.ledger.run(suite, **options)
        lines = [
            {"case": case, **({"error": "TIMEOUT"} if n in lost else {"output": output(n)})}
            for case, n in enumerate(numbers_of(suite), 1)
            for _ in range(options.get("repeat", 1))
        ]
        return self.ledger.run(suite, responses=lines, **options)

    def check(self, suite, **options):
        return self.ledger.check(suite, **self.options(**options))


def stopped(ledger, suite, outputs, **options):
    """A recorded run that is dropped after these outputs. Returns its ID."""
    with suppress(KeyboardInterrupt), ledger.record(suite, **{"model": "m", **options}) as run:
        for task, output in zip(run.tasks(), outputs, strict=False):
            run.add(task, output=output)
        raise KeyboardInterrupt
    return run.run_id


def codes(check):
    return sorted(each.code for each in check.limitations)
