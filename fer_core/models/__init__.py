"""Pretrained networks, each seen as an ordered list of named blocks."""
