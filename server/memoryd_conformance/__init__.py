"""Tests that every store and index must pass."""
