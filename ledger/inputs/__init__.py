"""Readers of users' files. A fault is an `InputError` with the file, the line and a remedy."""
