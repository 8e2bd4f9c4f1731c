"""Each feature's speed and memory, beside its peer in the same run. `make bench` prints them."""
