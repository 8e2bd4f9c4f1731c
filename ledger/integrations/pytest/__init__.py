"""The pytest plug-in.

plugin      the entry point: options and the fixture, and nothing heavy
catalog     which tests there are, as pytest collected them
cases       from those and the suite's earlier runs, to a dataset
trial       what one test did, and the fixture's part in that
observing   the hooks of a process that runs tests
writing     the hooks of the one process that writes; under xdist, the controller
"""
