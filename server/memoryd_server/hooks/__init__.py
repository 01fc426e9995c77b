"""The hooks that come with memoryd."""
