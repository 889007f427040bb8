"""Parts: the choices of a sweep, built in or a user's own, and how they are called, loaded and tried."""
