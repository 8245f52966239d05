"""Which episodes of a dataset to drop, and where to trim the rest."""
