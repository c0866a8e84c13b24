"""Back ends. Each runs one steered step."""
