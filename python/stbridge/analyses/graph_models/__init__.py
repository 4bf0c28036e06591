"""The StaR and Spot2vector graph autoencoders."""
