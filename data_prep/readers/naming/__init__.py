"""What the names of files, folders and columns say: cameras, outcomes and instructions."""
