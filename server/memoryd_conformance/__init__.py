"""The conformance suite, and what it needs to drive a server."""
