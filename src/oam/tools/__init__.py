"""Tools: what a model may call, and how commands and Python functions run as one."""
