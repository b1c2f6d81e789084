"""Testing a trained model: predictions, corruptions, scores and intervals."""
