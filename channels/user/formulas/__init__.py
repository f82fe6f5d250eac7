"""Models written out as a log density, probabilities, predictions or a matrix."""
