"""`oam stdio`, `oam build-library` and `oam demo`."""
