"""Codecs between our values and the JSON that other programs read and write."""
