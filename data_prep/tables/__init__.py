"""The tables that people type: labels and wordings."""
