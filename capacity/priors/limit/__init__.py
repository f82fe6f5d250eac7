"""The reference function f_k of one parameter, and its limit as k grows."""
