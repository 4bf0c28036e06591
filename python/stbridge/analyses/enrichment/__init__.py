"""Gene-set over-representation and scores."""
