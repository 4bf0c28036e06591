"""The depth-adjusted null model and spatial score test that the gene statistics share."""
