"""The scorecard of a checkpoint: a file for each section, and its renderings."""
