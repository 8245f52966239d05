"""Write other wordings of an instruction, and keep those that mean the same."""
