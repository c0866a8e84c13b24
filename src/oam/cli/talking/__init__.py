"""`oam respond` and `oam chat`."""
