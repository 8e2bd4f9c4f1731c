"""Evidence for others: bundles, their verification, timestamps and witnesses."""
