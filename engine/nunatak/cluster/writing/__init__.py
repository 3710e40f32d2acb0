"""Writing from the workers. The driver only commits."""
