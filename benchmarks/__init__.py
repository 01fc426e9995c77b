"""Measures memoryd beside other systems. `make bench` runs it."""
