"""The law of a statistic of k observations on finitely many nodes, for any number of parameters."""
