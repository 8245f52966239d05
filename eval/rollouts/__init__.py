"""From the rollouts of some policies to a leaderboard and a report. Start at `eval/audit.py`."""
