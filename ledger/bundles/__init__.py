"""Bundles: signed exports that verify with no ledger and no network."""
