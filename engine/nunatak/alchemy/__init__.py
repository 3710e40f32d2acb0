"""The SQLAlchemy dialect. SQLAlchemy finds it by its entry point, so nothing else imports it."""
