"""The judge without a backbone: a frozen patch encoder, a small head, and a few examples."""
