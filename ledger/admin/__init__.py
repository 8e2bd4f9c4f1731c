"""Looking after a ledger: keys, erasure, recovery, backups and diagnosis."""
