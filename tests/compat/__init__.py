"""What later releases must keep: the public surface, and the tables that earlier ones wrote."""
