"""Running and metering a cell that is a command. Nothing here imports torch."""
