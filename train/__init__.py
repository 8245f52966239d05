"""Losses, and one short script per judge."""
