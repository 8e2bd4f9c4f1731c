"""Decisions about runs: the release gate, reviews, voids, revocations and sign-offs."""
