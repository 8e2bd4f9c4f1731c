"""Live runs against OpenAI-compatible endpoints."""
