"""What differs between model families: the prompt, the grammar and the call syntax."""
