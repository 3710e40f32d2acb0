"""What CALL runs. Each procedure is a module of its name, with a PROCEDURE."""
