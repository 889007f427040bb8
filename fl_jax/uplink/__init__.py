"""The updates' way from the devices to the server. Noise power is 1, and P is a device's mean power for a symbol."""
