"""One folder for each outside tool."""
