"""Channels of k observations whose outcomes are random data sets."""
