"""Events, proofs, identities, policies and suites. Pure: no I/O, no clock, no randomness."""
