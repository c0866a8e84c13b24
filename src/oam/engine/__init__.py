"""Inference: tokens and grammars in, tokens out."""
