"""A trained model for use elsewhere: exporting it, and labelling new images with it."""
