"""AutoEval-S, in its two forms, and the inputs that they share."""
