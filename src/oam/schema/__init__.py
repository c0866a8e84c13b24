"""JSON Schema: checking it, validating against it, and reshaping it for a model."""
