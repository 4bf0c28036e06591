## Each cell of type B lies beside one of type A. Gene g1 decays with the
## distance from the core, and g2 and g3 are correlated between those pairs.
set.seed(1)
n <- 1500
coords <- cbind(x = runif(n, 0, 1000), y = runif(n, 0, 1000))
coords[251:500, ] <- coords[1:250, ] + rnorm(500, sd = 2)
types <- rep(c("A", "B", "C", "D"), c(250, 250, 500, 500))
region <- ifelse(coords[, "x"] < 300, "core", "stroma")
means <- matrix(5, 30, n, dimnames = list(paste0("g", 1:30), paste0("s", 1:n)))
means[1L, ] <- 2 + 15 * exp(-pmax(coords[, "x"] - 300, 0) / 200)
means[2L, 1:250] <- means[3L, 251:500] <- 5 * exp(rnorm(250))
spe <- SpatialExperiment::SpatialExperiment(
    assays = list(counts = replace(means, TRUE, rpois(length(means), means))),
    spatialCoords = coords, colData = data.frame(cell_type = types, region)
)
adata <- asAnnData(spe)
expectInputError <- function(code, message) {
    expect_error(code, message, class = "stbridge_input_error")
}
colocalization <- findColocalization(spe, "cell_type")
pairs <- data.frame(ligand = c("g2", "g4"), receptor = c("g3", "g5"))
interactions <- findInteractions(spe, pairs, cell_type_key = "cell_type")
annotated <- findGradients(spe, "region", "core", cell_type_key = "cell_type")
record <- S4Vectors::metadata(annotated)$distance

test_that("colocalization equals Python's, and finds the planted pair", {
    expectSameTable(
        colocalization, callPython("find_colocalization", adata, "cell_type")
    )
    top <- colocalization[1L, ]
    expect_identical(paste(top$source, top$target), "A B")
    expect_true(top$log2_enrichment > 0 && top$qvalue < 0.05)
    for (radii in list(30L, c(20, 40))) {
        expectSameTable(
            findColocalization(spe, types, radii, within = factor(region)),
            callPython(
                "find_colocalization", adata, "cell_type",
                radii = radii, within = "region"
            )
        )
    }
})

test_that("colocalization takes fractions, and needs no assay", {
    fractions <- sapply(c("A", "B", "C", "D"), function(x) 1 * (types == x))
    SingleCellExperiment::reducedDim(spe, "fractions") <- fractions
    SummarizedExperiment::assays(spe) <- list()
    expect_equal(
        findColocalization(spe, "fractions")$log2_enrichment,
        colocalization$log2_enrichment
    )
})

test_that("typed pairs equal Python's, and find the planted pair", {
    expectSameTable(interactions, callPython(
        "find_interactions", adata, pairs, cell_type_key = "cell_type"
    ))
    top <- interactions[1L, ]
    expect_identical(paste(top$ligand, top$sender, top$receiver), "g2 A B")
    expect_equal(
        findInteractions(spe, pairs, cell_type_key = types)$pvalue,
        interactions$pvalue
    )
})

test_that("gradients equal Python's, and find the planted gene", {
    expectSameTable(record$genes, callPython(
        "find_gradients", adata, "region", "core", cell_type_key = "cell_type"
    ))
    getDistances <- reticulate::py_eval("lambda x: x.obs.distance.to_numpy()")
    expect_equal(annotated$distance, c(getDistances(adata)))
    expect_identical(annotated$distance < 0, region == "core")
    top <- record$genes[1L, ]
    expect_identical(
        paste(top$gene, top$side, top$direction), "g1 outside decreasing"
    )
    expect_identical(
        findGradients(annotated, "region", "core", cell_type_key = "cell_type"),
        annotated
    )
})

test_that("a group can be logical, numeric or several labels", {
    isCore <- region == "core"
    parts <- ifelse(isCore, paste0("core", 1:2), "stroma")
    for (result in list(
        findGradients(spe, isCore, TRUE), findGradients(spe, 1 + isCore, 2),
        findGradients(spe, parts, c("core1", "core2"))
    )) {
        expect_equal(result$distance, annotated$distance)
        expect_named(
            SummarizedExperiment::colData(result),
            .getColumnNames(annotated)
        )
    }
    expectInputError(findGradients(spe, "region", "edge"), "'core'")
    expectInputError(findGradients(spe, "region", NULL), "must be given")
})

test_that("the heatmap is symmetric, with a dot for each significant pair", {
    skip_if_not_installed("ggplot2")
    layers <- ggplot2::ggplot_build(plotColocalization(colocalization))$data
    fill <- tapply(layers[[1L]]$fill, layers[[1L]][c("x", "y")], identity)
    fill <- unname(fill[, 4:1])
    expect_identical(fill, t(fill))
    expect_identical(fill == .plotColors[["missing"]], diag(4) == 1)
    expect_equal(nrow(layers[[2L]]), 2 * sum(colocalization$qvalue < 0.05))
    expect_equal(nrow(plotColocalization(colocalization[1L, ])$data), 4L)
    expectInputError(plotColocalization(interactions), "'source', 'target'")
    expectInputError(plotColocalization(colocalization[0L, ]), "no rows")
})

test_that("the dot plot labels and colors the significant combinations", {
    skip_if_not_installed("ggplot2")
    plot <- plotInteractions(interactions)
    dots <- ggplot2::layer_data(plot, 3L)
    expect_equal(nrow(dots), sum(interactions$qvalue < 0.05))
    getLabel <- function(axis) {
        guide <- ggplot2::get_guide_data(plot, axis)
        guide$.label[rank(guide[[axis]]) == as.integer(dots[[axis]][1L])]
    }
    expect_identical(c(getLabel("x"), getLabel("y")), c("A -> B", "g2 -> g3"))
    expect_equal(nrow(plotInteractions(interactions, 1)$data), 1L)
    interactions$qvalue <- 1
    plot <- plotInteractions(interactions)
    expect_match(plot$labels$subtitle, "Nothing is significant")
    expect_null(ggplot2::get_guide_data(plot, "colour"))
    expectInputError(plotInteractions(colocalization), "with cell_type_key")
})

test_that("the profiles are those of the record, colored by significance", {
    skip_if_not_installed("ggplot2")
    plot <- plotGradients(annotated, n_genes = 2, n_cell_types = 1)
    points <- ggplot2::layer_data(plot, 3L)
    expect_equal(nlevels(points$PANEL), 3L)
    points <- points[points$PANEL == 1L, ]
    expected <- subset(record$gene_profiles, gene == "g1")
    expect_equal(points$y, expected$value)
    expect_identical(points$colour == .plotColors[["accent"]], points$x > 0)
    distances <- points$x
    S4Vectors::metadata(annotated)$distance$min_distance <- max(distances) / 2
    plot <- plotGradients(annotated, n_genes = 1, n_cell_types = 0)
    circles <- ggplot2::layer_data(plot, 4L)
    expect_equal(circles$x, distances[abs(distances) < max(distances) / 2])
    expect_identical(unique(circles$fill), "white")
    expectInputError(plotGradients(spe), "run findGradients")
    expectInputError(plotGradients(annotated, "distance", 0, 0), "no profile")
})
