"""A tour of the product on a small dataset of its own."""
