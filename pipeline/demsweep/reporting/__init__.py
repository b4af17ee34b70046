"""A cube as one HTML page that works offline."""
