"""Reading a table as a paper prints it."""
