"""Evidence for others: bundles, their verification, and timestamps."""
