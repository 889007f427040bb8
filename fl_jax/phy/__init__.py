"""The physical layer: power, estimation, frames and signals. It knows nothing of learning."""
