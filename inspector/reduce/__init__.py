"""Finding the smallest cut that the real engine still gets wrong, and making it fit to publish."""
