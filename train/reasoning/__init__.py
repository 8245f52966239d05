"""What is particular to training AutoEval-P: its warm-up, and then GRPO."""
