"""One codec an API: its request in, its reply and stream out."""
