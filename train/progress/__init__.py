"""What is particular to training the PRM."""
