"""Long and unfriendly loads."""
