"""Real servers on loopback, from the folder that `make servers` fills."""
