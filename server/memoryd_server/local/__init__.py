"""The engine on a client's own machine: the private server, and the local-first client."""
