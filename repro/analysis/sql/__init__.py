"""The sealed database that a study's SQL runs in, and the views that it reads."""
