"""Integrals of a log density, outwards from its peaks."""
