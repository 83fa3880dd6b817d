"""Speed and parity of the two pipelines. See docs/speed.md."""
