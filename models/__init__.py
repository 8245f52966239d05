"""Episodes become judgements."""
