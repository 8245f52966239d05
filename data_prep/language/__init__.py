"""Text models and text comparison, which paraphrasing and routing share."""
