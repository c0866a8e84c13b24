"""Files that are more than the window holds: picking their passages, or reading them in parts."""
