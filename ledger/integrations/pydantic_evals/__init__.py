"""pydantic-evals: its evaluation reports."""
