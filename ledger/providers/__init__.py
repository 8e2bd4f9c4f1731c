"""The APIs of model providers. Nothing here records anything."""
