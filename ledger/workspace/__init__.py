"""Settings, plug-ins, and the opened ledger that every use case is given."""
