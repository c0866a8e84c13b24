"""One prompt over many rows: a table, JSON lines or a folder of files."""
