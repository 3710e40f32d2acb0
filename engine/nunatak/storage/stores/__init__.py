"""The clients of each kind of store. Each call is one attempt at one request."""
