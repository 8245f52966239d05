"""An untuned model behind an OpenAI-compatible endpoint."""
