"""The one recording pipeline, and the sources of answers that feed it."""
