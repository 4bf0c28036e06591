## spARI by its definition, over all pairs.
computeReferenceSpari <- function(
    classes, clusters, t, f = function(t) 0.8 * exp(-t^2),
    h = function(t) 0.8 - 0.8 * exp(-t^2)
) {
    isLower <- lower.tri(t)
    class <- outer(classes, classes, "==")[isLower]
    cluster <- outer(clusters, clusters, "==")[isLower]
    t <- t[isLower]
    f <- f(t) * (t > 0)
    h <- h(t) * (t > 0)
    spRI <- mean(ifelse(class == cluster, 1, ifelse(cluster, f, h)))
    p <- mean(class)
    q <- mean(cluster)
    expected <- p * q + (1 - p) * (1 - q) + (1 - p) * q * mean(f) +
        p * (1 - q) * mean(h)
    c(spRI = spRI, spARI = (spRI - expected) / (1 - expected))
}

computeUnitDistances <- function(coords) {
    unit <- apply(coords, 2, function(x) (x - min(x)) / diff(range(x)))
    as.matrix(dist(unit))
}

simulateSpots <- function(n, axes = 2, seed = 1) {
    set.seed(seed)
    coords <- matrix(runif(n * axes, -50, 900), n)
    classes <- cut(coords[, 1], 4, labels = FALSE)
    clusters <- ifelse(runif(n) < 0.7, classes, sample(5, n, replace = TRUE))
    list(classes = classes, clusters = clusters, coords = coords)
}
