"""Model files: naming, downloading, converting and keeping them."""
