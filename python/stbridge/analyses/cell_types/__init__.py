"""Cell types: clusters, labels from a reference or markers, and deconvolution."""
