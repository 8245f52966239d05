"""Quality scores from people: several raters, or rankings."""
