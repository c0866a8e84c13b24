"""Files as part of a prompt: text, PDFs, Word documents, web pages and images."""
