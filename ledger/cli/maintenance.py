"""Commands that copy, back up and recover a ledger."""
