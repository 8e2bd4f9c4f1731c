"""The files of DepVerdict, the tool whose evaluation the migration suites reproduce."""
