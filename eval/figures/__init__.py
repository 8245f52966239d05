"""Metrics and their intervals. Nothing here knows about judges."""
