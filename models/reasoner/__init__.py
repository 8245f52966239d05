"""AutoEval-P: a grader that writes its reasoning, and then its verdict."""
