"""The prompted judge: an untuned model that is asked whether the task is complete."""
