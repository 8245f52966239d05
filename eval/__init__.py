"""Judgements become figures."""
