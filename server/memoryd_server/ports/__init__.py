"""What the engine needs from a store, an index and an embedder."""
