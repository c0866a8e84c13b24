"""`oam batch`."""
