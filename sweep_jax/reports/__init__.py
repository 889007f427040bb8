"""Statistics over seeds, and the tables, figures and pages that show them."""
