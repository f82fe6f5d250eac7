"""Integrals over several parameters, one inside the other, in the limit of growing boxes."""
