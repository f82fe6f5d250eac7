"""Pictures. Only these modules import matplotlib, and they leave its settings alone."""
