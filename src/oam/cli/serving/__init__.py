"""`oam serve`."""
