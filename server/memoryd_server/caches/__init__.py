"""Caches, and what is kept in them. No entry is ever invalidated: its key says all it rests on."""
