"""Pretrained networks, each seen as an ordered list of named blocks.

PyTorch is imported only when one is built, so that settings can be checked at once.
"""
