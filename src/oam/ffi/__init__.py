"""The C library: a header, a shell that starts the bridge as a child process, and their build."""
