"""What each statement does. A family of statements is a module with a table of HANDLERS."""
