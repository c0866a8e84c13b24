"""Files as part of a prompt: text, PDFs and images."""
