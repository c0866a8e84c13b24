"""The tool loop, and the conversation around it."""
