## In the last three of six patients, type A is more abundant, and g1 is
## upregulated in it.
set.seed(1)
n <- 1200
patient <- rep(paste0("p", 1:6), each = n / 6)
treated <- patient > "p3"
isA <- runif(n) < ifelse(treated, 0.6, 0.2)
types <- ifelse(isA, "A", sample(c("B", "C"), n, TRUE))
means <- matrix(1:20, 20, n, dimnames = list(paste0("g", 1:20), 1:n))
means[1L, treated & isA] <- 5
spe <- SpatialExperiment::SpatialExperiment(
    assays = list(counts = replace(means, TRUE, rpois(length(means), means))),
    spatialCoords = cbind(x = runif(n), y = runif(n)), sample_id = patient,
    colData = data.frame(
        cell_type = types, patient,
        condition = ifelse(treated, "drug", "control")
    )
)
result <- compareConditions(spe, "condition", "patient")
expectInputError <- function(code, message) {
    expect_error(code, message, class = "stbridge_input_error")
}

test_that("each table equals Python's, and finds the planted changes", {
    expected <- callPython(
        "compare_conditions", asAnnData(spe), "condition", "patient",
        sample_key = "patient"
    )
    expect_named(
        result, c("abundance", "colocalization", "expression", "replicates")
    )
    for (name in names(result)) {
        expectSameTable(result[[name]], expected[[name]])
    }
    top <- result$expression[1L, ]
    expect_identical(paste(top$gene, top$group), "g1 A")
    expect_identical(rownames(spe)[top$gene_index], "g1")
    expect_gt(subset(result$abundance, group == "A")$effect, 0)
})

test_that("vectors, a logical baseline and several keys are accepted", {
    spe$half <- rep(1:2, n / 2)
    actual <- compareConditions(
        spe, treated, factor(patient), c("cell_type", "half"), baseline = TRUE,
        colocalization = FALSE, expression = FALSE
    )
    expect_setequal(paste(actual$abundance$groupby), c("cell_type", "half"))
    expect_equal(
        subset(actual$abundance, groupby == "cell_type")$effect,
        -result$abundance$effect
    )
    expect_equal(nrow(actual$expression), 0L)
})

test_that("an invalid design is an input error", {
    expectInputError(
        compareConditions(spe[, patient < "p5"], "condition", "patient"), "drug"
    )
    expectInputError(
        compareConditions(spe, "condition", "patient", covariates = treated),
        "confounded"
    )
    expectInputError(compareConditions(spe, "condition", NULL), "must be given")
})

test_that("the plot draws each replicate, or each effect", {
    skip_if_not_installed("ggplot2")
    points <- ggplot2::layer_data(plotConditions(result, n_rows = 1), 2L)
    expected <- subset(result$replicates, group == result$abundance$group[1L])
    expect_equal(
        lapply(split(points$x, points$colour != .plotColors[["muted"]]), sort),
        lapply(split(expected$fraction, expected$condition == "drug"), sort)
    )
    plot <- plotConditions(result, "expression", 3)
    bars <- ggplot2::layer_data(plot, 1L)
    expect_equal(bars$x, result$expression$log2_fold_change[1:3])
    expect_identical(
        bars$fill == .plotColors[["accent"]],
        result$expression$qvalue[1:3] < 0.05
    )
    expect_identical(
        ggplot2::get_guide_data(plot, "y")$.label[1L], "g1 in cell_type A"
    )
    expectInputError(plotConditions(result, "genes"), "table must be one of")
    expectInputError(plotConditions(result$abundance), "all its tables")
})
