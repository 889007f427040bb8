"""fl-link: the downlink's closed forms beside Monte Carlo estimates."""
