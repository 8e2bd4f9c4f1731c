"""The release gate: may this exact identity ship? docs/release-gate.md states its rules.

A team in a hurry must gain nothing by trying again, and an honest one must never need `void`. The
gate reads only `Evidence`, which must be able to prove absence, so it serves ledger and bundle.

    lookup         which runs are attempts, and the keys that find them
    history        the attempts of one model at one suite, and which are at one candidate
    weighing       rule 1: one attempt under the policy that is asked about
    first_answers  rule 2: the first answer to each case, across the attempts
    earning        rule 3: whether a pass that follows a failure was earned
    pooling        rule 5: whether the newest attempts together outweigh a miss
    decision       all the rules in order, giving an `answer`
    advice         what to do next, for each refusal
    release        a reader's own terms, over several suites
    baseline       the term that holds a suite to an earlier run
    related        the runs that go with a run, in a bundle
"""
