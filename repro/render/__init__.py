"""Tables and verdicts as text, for every command and format."""
