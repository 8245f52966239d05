"""What is particular to training AutoEval-S."""
