"""What is fitted without a Trainer. It is in `eval/`, because an audit fits it to its labels."""
