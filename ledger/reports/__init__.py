"""Reports: HTML, Markdown, JUnit XML and CSV."""
