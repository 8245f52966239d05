"""Progress curves of recordings, and pictures of them."""
