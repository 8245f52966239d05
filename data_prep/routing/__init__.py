"""Turn a free instruction into one that a policy was trained on, or refuse it."""
