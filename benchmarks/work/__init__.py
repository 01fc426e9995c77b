"""The kinds of work. Each takes an arena, and yields figures."""
