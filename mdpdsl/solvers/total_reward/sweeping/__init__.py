"""Sweeps that improve values: of one policy on every core, or in place in the graph's order."""
