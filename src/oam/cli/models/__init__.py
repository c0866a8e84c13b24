"""The commands that fetch, inspect and measure models."""
