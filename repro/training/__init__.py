"""Networks, methods, the two pipelines and the training loop."""
