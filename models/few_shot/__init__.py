"""The judge without a backbone: a frozen patch encoder and a small head."""
