"""From a list of configs to trained runs: planning, compiling and executing."""
