"""The results folder: its layout and file formats."""
