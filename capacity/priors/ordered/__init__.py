"""Reference priors of several parameters in a stated order."""
