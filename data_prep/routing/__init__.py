"""A free instruction becomes the one that a policy knows, or is refused."""
