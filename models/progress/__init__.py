"""What the two trained judges of progress, `prm` and `few_shot`, share."""
