"""Plain values and file handling that every other layer builds on."""
