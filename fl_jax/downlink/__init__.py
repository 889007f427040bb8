"""A model's way from the server to the devices, over the physical layer."""
