"""What a sweep can set or search. Nothing here imports PyTorch, so a mistake is refused at once."""
