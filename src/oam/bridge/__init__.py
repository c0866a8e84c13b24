"""JSON-RPC 2.0 for game engines, over stdio or through the C library."""
