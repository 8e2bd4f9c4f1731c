"""Storage: the databases behind eventsourcing recorders, and the keys kept outside them."""
