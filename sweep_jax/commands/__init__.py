"""What the installed commands share: flags, the terminal and process-wide set-up."""
