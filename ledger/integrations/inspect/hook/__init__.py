"""The Inspect hook.

entry       the entry point, which loads the rest only when recording is switched on
session     one call of `eval`: its ledger, its tasks, and how a failure is made loud
forecast    what a task will be, before its first sample: its cases and its figures
task        one task, from its declaration to its conclusion
"""
