"""Small models that read text and write none: embedders and rerankers."""
