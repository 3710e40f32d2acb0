"""Pictures of plans and tables, as HTML for notebooks and as text for terminals."""
