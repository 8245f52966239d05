"""The vision-language model under every judge. Start reading at `backbone.py`."""
