"""Tasks of three repetitions, each of which ends where it began, so that one frame cannot count."""
