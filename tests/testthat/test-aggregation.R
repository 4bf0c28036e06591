spe <- simulateTissue(600, 40, n_domains = 3, n_sections = 2)
spe$treated <- spe$sample_id == spe$sample_id[1]
spe$donor <- factor(ifelse(spe$treated, "007", "NA"), c("NA", "007", "unused"))
counts <- as.matrix(SummarizedExperiment::assay(spe))

test_that("composition is the cross-table", {
    actual <- domainComposition(spe, "annotation", "sample_id")
    expected <- t(table(spe$sample_id, spe$annotation))
    expect_equal(actual$n_spots, as.vector(expected))
    expect_equal(actual$fraction, as.vector(proportions(expected, 2)))
    expect_error(domainComposition(spe), class = "stbridge_input_error")
})

test_that("sums are rowsum's, and columns keep their types", {
    summed <- pseudobulk(spe, "annotation")
    rows <- paste(spe$sample_id, spe$annotation, sep = "_")
    expected <- t(rowsum(t(counts), rows))[, colnames(summed)]
    expect_equal(SummarizedExperiment::assay(summed), expected)
    expect_type(SummarizedExperiment::assay(summed), "integer")
    expect_equal(summed$n_spots, as.vector(table(rows)[colnames(summed)]))
    expect_identical(summed$treated, rep(c(TRUE, FALSE), each = 3))
    expect_identical(levels(summed$donor), c("NA", "007"))
    expect_null(summed$cell_type)
})

test_that("sums too large for an integer stay exact", {
    counts[1, 1] <- 2^33 + 1
    SummarizedExperiment::assay(spe) <- counts
    summed <- pseudobulk(spe, "donor", sample_key = "donor")
    expect_identical(
        SummarizedExperiment::assay(summed)[1, "007"],
        sum(counts[1, spe$treated])
    )
})

test_that("pseudobulk sums the assay that the domains were found on", {
    spe <- simulateTissue(400, 40, n_domains = 2, n_sections = 2)
    twice <- 2 * SummarizedExperiment::assay(spe)
    SummarizedExperiment::assay(spe, "twice") <- twice
    summed <- pseudobulk(findDomains(spe, 2, assay.type = "twice"))
    expect_equal(sum(SummarizedExperiment::assay(summed)), sum(twice))
})
