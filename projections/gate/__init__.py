"""The release gate: may this exact identity ship? docs/release-gate.md states its rules.

A team in a hurry must gain nothing by trying again, and an honest one must never need `void`. The
gate reads only `Evidence`, which must be able to prove absence, so it serves ledger and bundle.

    lookup     which runs are attempts, and the keys that find them
    history    the attempts of one model at one suite, and which are at one candidate
    weighing   attempts under the policy that is asked about: rules 1, 2 and 5
    earning    whether a pass that follows a failure was earned: rule 3
    decision   all the rules in order, giving an `answer`
    advice     what to do next, for each refusal
    release    a reader's own terms, over several suites
    related    the runs that go with a run, in a bundle
"""
