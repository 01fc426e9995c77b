"""Measures how much of the evidence a search finds, and fits the weights of ranking."""
