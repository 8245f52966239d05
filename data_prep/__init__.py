"""Files on disk become episodes."""
