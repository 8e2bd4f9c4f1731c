"""Recording runs, whatever the source of their answers."""
