"""Adapters of the Index port."""
