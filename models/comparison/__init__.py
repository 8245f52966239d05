"""Progress from what has changed since the start image, which carries over to new scenes."""
