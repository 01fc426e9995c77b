"""Turns memories and filters into the words, terms and queries that an index works with."""
