"""Models built from models."""
