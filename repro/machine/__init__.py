"""What this machine has: its cores and memory, its GPU driver and its volumes."""
