"""What readers share for finding files: listings, images, and the tables and texts beside data."""
