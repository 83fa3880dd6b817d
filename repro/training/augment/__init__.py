"""Augmentation: one recipe, run either image by image in PIL or a batch at a time on the device."""
