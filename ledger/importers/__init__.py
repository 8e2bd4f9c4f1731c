"""Importers: each recognises one tool's files and describes the runs in them."""
