"""Finding where a posterior has its mass."""
