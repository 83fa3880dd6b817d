"""The two ways from stored images to batches of views."""
