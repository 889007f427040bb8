"""Building blocks that exist only for speed on one kind of device. Each equals a plain expression."""
