## A grid of 10 by 10, in which gene `a` is seen in a block of four spots.
grid <- as.matrix(expand.grid(x = 0:9, y = 0:9))
block <- grid[, "x"] %in% 4:5 & grid[, "y"] %in% 4:5
spe <- SpatialExperiment::SpatialExperiment(
    assays = list(counts = rbind(a = 5 * block, b = 5 * !block, flat = 5)),
    colData = list(left = grid[, "x"] < 5), spatialCoords = 55 * grid
)
colnames(spe) <- paste0("s", 1:100)
values <- rbind(flat = 1 + block, a = 1 + spe$left)
colnames(values) <- colnames(spe)
expectedK <- 100 * c(8, 12, 12) / 12

test_that("a block of four has the analytical curves", {
    actual <- ripleyCurves(spe, c("a", "flat"), max_radius = 3)
    expect_equal(actual$curves$K, c(expectedK, NA, NA, NA))
    expect_equal(actual$curves$L[1:3], sqrt(expectedK / pi) - 1:3)
    expect_equal(actual$scores$n_high, c(4L, 0L))
    expect_equal(actual$scores$bimodal, c(TRUE, FALSE))
    expect_equal(attr(actual$scores, "stbridge")$params$max_radius, 3)
})

test_that("denoised values are matched by name, or else must be complete", {
    computeK <- function(spe, gene, denoised) {
        ripleyCurves(spe, gene, denoised, max_radius = 3)$curves$K
    }
    expect_equal(computeK(spe, "flat", values[, c(51:100, 1:50)]), expectedK)
    expect_equal(computeK(spe, "flat", values[1, , drop = FALSE]), expectedK)
    dimnames(spe) <- NULL
    expect_equal(computeK(spe, "3", unname(values[c(2, 2, 1), ])), expectedK)
    expect_error(computeK(spe, "1", unname(values)), "must name its genes")
})

test_that("markers of denoised values have no p-values", {
    markers <- findDomainMarkers(spe, "left", "TRUE", denoised = values)
    expect_equal(markers$gene_index, c(1L, 3L))
    expect_equal(markers$auc, c(1, 0.5))
    expect_identical(c(markers$pvalue, markers$qvalue), rep(NA_real_, 4))
})

test_that("invalid input is rejected", {
    expectInputError <- function(message, ...) {
        expect_error(
            ripleyCurves(spe, ...), message,
            class = "stbridge_input_error"
        )
    }
    expectInputError("genes must be given")
    expectInputError("genes must be names", 1)
    expectInputError("numeric matrix", "a", as.data.frame(values))
    expectInputError("no values for 'b'", "b", values)
    expectInputError("no values for the spots 's1'", "a", values[, -1])
    expectInputError("negative", "a", -values)
})
