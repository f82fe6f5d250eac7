"""Users' Python functions, evaluated and differentiated on many points at once."""
