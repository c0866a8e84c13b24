"""Any OpenAI-compatible server as the model."""
