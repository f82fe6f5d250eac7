"""The exchange method over any range: weigh a finite support, add the peaks, and repeat."""
