"""Images and labels: found or downloaded, checked, decoded once, and subset."""
