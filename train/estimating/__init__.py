"""The dry run: what a run would train on, and what it would cost."""
