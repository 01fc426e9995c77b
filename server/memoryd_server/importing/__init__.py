"""Reads people's files as memories: inputs -> a format's reader -> shapes -> fields -> ids."""
