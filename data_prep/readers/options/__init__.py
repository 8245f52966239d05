"""The options of `read_episodes` that choose episodes and correct what is read."""
