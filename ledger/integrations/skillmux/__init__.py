"""Skillmux: its reports, and the choice of `k_rerank`."""
