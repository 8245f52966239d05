"""What writing wordings and routing them share: language models, and the details they miss."""
