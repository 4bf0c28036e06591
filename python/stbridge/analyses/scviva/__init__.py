"""scVIVA: a niche-aware variational autoencoder."""
