"""What `posterior` returns."""
