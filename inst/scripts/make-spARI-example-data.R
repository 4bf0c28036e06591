## Makes data/spARI_example_data.rda. Run it from the package's root.
##
## Four bands of five rows each. Both clusterings give two rows of band 2 to
## one outer band and two rows of band 3 to the other, so their ARI is equal.
## The first gives them to the adjoining band, and the second to the far one.
grid <- expand.grid(x = seq_len(20L), y = seq_len(20L))
truth <- (grid$y - 1L) %/% 5L + 1L

mislabelRows <- function(toFirst, toLast) {
    labels <- truth
    labels[grid$y %in% toFirst] <- 1L
    labels[grid$y %in% toLast] <- 4L
    labels
}

spARI_example_data <- list(
    true_labels = truth,
    c1_labels = mislabelRows(toFirst = 6:7, toLast = 14:15),
    c2_labels = mislabelRows(toFirst = 14:15, toLast = 6:7),
    coords = cbind(x = as.numeric(grid$x), y = as.numeric(grid$y))
)
save(spARI_example_data, file = "data/spARI_example_data.rda", compress = "xz")
