"""The versioned rules of tasks. `base` is the seam and `registry` lists what implements it."""
