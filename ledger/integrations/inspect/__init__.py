"""Inspect: its logs."""
