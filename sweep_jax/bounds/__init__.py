"""What the checks of both papers' convergence bounds share."""
