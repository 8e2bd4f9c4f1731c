"""What all importers share: reading a log, and recording its runs."""
