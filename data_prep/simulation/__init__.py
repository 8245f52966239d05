"""Simulated episodes with true labels, on Meta-World's arm, table and drawer (MIT licence)."""
