"""The HTTP server: three APIs as codecs over one path to the tool loop."""
