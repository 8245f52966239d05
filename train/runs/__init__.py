"""What every training run shares: recipe, data, output folder and trainer."""
