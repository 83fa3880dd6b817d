"""Speed, parity and independent recomputation. See README.md in this folder."""
