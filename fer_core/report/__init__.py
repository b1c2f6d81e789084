"""What a sweep found, as sentences, tables, figures and a page."""
