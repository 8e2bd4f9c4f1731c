"""Users' files as bytes, text, tables and records, whatever they are about."""
