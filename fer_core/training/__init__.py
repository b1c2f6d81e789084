"""One training loop for every regime, and the chain of steps that makes a trial. Needs only PyTorch."""
