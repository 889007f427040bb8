"""What the devices and the server do with a model, whatever link carries it."""
