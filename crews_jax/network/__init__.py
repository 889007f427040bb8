"""Which receivers reach the server, and when."""
