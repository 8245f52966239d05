"""A judge over HTTP. `client.py` and all that it imports need no torch."""
