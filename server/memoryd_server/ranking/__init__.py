"""Scores the candidates that an index proposes. It is the same for every index."""
