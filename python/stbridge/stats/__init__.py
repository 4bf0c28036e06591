"""Statistical methods that several analyses share."""
