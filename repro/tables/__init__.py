"""The database, its views, and the values of a study's tables."""
