"""Measures of information in a model: Fisher information, mutual information and regret."""
