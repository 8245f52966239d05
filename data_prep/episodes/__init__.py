"""The episode, its frames, and what is derived from a set of them."""
