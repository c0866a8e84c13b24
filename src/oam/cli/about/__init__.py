"""What `oam` says of itself."""
