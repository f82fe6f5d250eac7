"""Channels of k observations whose outcomes are random data sets."""

from channels.sampled.channel import sampled_channel

__all__ = ["sampled_channel"]
