"""The binding to llama.cpp. Nothing outside this package imports it."""
