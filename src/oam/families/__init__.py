"""How a model is spoken to: its prompt, its call syntax and its thinking markers."""
