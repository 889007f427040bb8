"""A reader for each extractor's file format."""
