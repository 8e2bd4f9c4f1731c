"""`view`: a ledger or a bundle as a read-only site on loopback."""
