"""The memoryd server."""
