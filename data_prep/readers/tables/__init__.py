"""Readers of tables with a row for each episode: manifests, and label tables with no videos."""
