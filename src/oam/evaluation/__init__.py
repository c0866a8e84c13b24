"""Running cases against a model or a server, and judging the results."""
