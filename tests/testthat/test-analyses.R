tissue <- simulateTissue(800, 100, n_domains = 3)
getRowData <- function(spe) SummarizedExperiment::rowData(spe)
getCounts <- function(spe) SummarizedExperiment::assay(spe, "counts")
replaceCounts <- function(spe, values) {
    SummarizedExperiment::assay(spe, "counts", withDimnames = FALSE) <- values
    spe
}

test_that("R gets expectNearlyEqual what Python's public functions give", {
    python <- .getPythonModule("api.simulation")$simulate(
        1600L, 100L, 3L,
        n_sections = 2L
    )
    .getPythonModule("api.domains")$find_domains(
        python, 3L, sample_key = "sample"
    )
    .getPythonModule("api.svgs")$find_svgs(python, sample_key = "sample")
    getColumn <- function(table, name, type) {
        c(reticulate::py_to_r(table[[name]]$to_numpy(type)))
    }
    spe <- simulateTissue(1600, 100, 3, n_sections = 2)
    spe <- findSVGs(findDomains(spe, 3))
    expect_equal(
        as.integer(spe$domain), getColumn(python$obs, "domain", "int32")
    )
    expect_identical(
        getRowData(spe)$svg_pvalue,
        getColumn(python$var, "svg_pvalue", "float64")
    )
    scores <- scoreDomains(spe, "annotation")
    expect_equal(scores$sample, c("section_1", "section_2", "pooled"))
    expect_gt(min(scores$ARI), 0.8)
    expect_equal(
        scores$spARI[3], spARI("annotation", "domain", spe = spe)[["spARI"]]
    )
})

test_that("other slots are unchanged, and a saved result can be replaced", {
    spe <- tissue
    spe$flag <- c(NA, rep(TRUE, 799))
    spe$grade <- ordered(c(NA, rep("NA", 799)), c("z", "NA"))
    spe$nested <- S4Vectors::DataFrame(a = seq_len(800))
    S4Vectors::metadata(spe)$model <- mean
    file <- tempfile()
    saveRDS(findDomains(spe, 2L), file)
    actual <- findDomains(readRDS(file), 3)
    expect_equal(levels(actual$domain), c("1", "2", "3"))
    actual$domain <- actual$domain_confidence <- NULL
    actual$domain_provenance <- NULL
    SingleCellExperiment::reducedDim(actual, "X_domain") <- NULL
    S4Vectors::metadata(actual)$domain <- NULL
    expect_equal(actual, spe)
})

test_that("every way of storing counts gives the same p-values", {
    sparse <- getCounts(tissue)
    expect_s4_class(sparse, "dgCMatrix")
    dense <- integers <- as.matrix(sparse)
    storage.mode(integers) <- "integer"
    expected <- getRowData(findSVGs(tissue))$svg_pvalue
    for (values in list(
        dense, integers, methods::as(sparse, "TsparseMatrix"),
        DelayedArray::DelayedArray(sparse), DelayedArray::DelayedArray(integers)
    )) {
        actual <- findSVGs(replaceCounts(tissue, values))
        expect_identical(getRowData(actual)$svg_pvalue, expected)
    }
    integers[1, 5] <- NA
    expect_error(
        findSVGs(replaceCounts(tissue, integers)), "'spot_5' are missing"
    )
})

test_that("unnamed, repeated and all-zero genes are all kept", {
    spe <- replaceCounts(tissue, getCounts(tissue) * (seq_len(100) > 1))
    for (names in list(NULL, c("", rep("same", 99)))) {
        rownames(spe) <- names
        pvalues <- getRowData(
            findSVGs(spe, covariates = "cell_type")
        )$svg_pvalue
        expect_identical(which(is.na(pvalues)), 1L)
    }
})

test_that("markers are the planted ones, and index R's rows", {
    markers <- findDomainMarkers(tissue, "annotation", n_genes = 1)
    planted <- getRowData(tissue)$marker_of[markers$gene_index]
    expect_equal(as.character(planted), as.character(markers$group))
    expect_equal(rownames(tissue)[markers$gene_index], markers$gene)
    pair <- findDomainMarkers(findDomains(tissue, 3), group = 1, reference = 2)
    expect_equal(nrow(pair), 100)
})

test_that("mclust and a user's embedding find the domains", {
    spe <- findDomains(tissue, 3, "prior", cluster = "mclust", alpha = 1)
    spe <- findDomains(spe, 3, use_rep = "X_domain", key_added = "again")
    expect_gt(scoreDomains(spe, "annotation")$ARI, 0.8)
    expect_gt(scoreDomains(spe, "annotation", "again")$ARI, 0.8)
})

test_that("Python's input errors are classed R errors", {
    expectInputError <- function(code, message) {
        expect_error(code, message, class = "stbridge_input_error")
    }
    spe <- tissue
    SummarizedExperiment::assay(spe, "logcounts") <- log1p(getCounts(spe))
    spe$slice <- c(NA, rep(1L, 799))
    expectInputError(
        findSVGs(spe, assay.type = "logcounts"), "assay.type to 'counts'"
    )
    expectInputError(findSVGs(spe, assay.type = "raw"), "not an assay")
    expectInputError(
        findSVGs(spe, sample_key = "slice"), "no value for spots 'spot_1'"
    )
    expectInputError(findDomains(spe, 2.5), "whole number")
    expectInputError(findDomains(spe, NA), "must not be NA")
    expectInputError(findDomains(spe, alpha = 1), "alpha cannot be used")
    expectInputError(findDomains(spe, key_added = "cell_type"), "did not write")
    expectInputError(
        findDomains(getCounts(spe)), "Expected a SpatialExperiment"
    )
    expectInputError(scoreDomains(spe), "truth must be given")
    spe$section <- rep(c("a", "b"), 400)
    expectInputError(findDomains(spe), "sample_key to 'section'")
})

test_that("genes with missing or repeated names are all tested", {
    spe <- simulateTissue(n_spots = 150, n_genes = 30)
    expected <- getRowData(findSVGs(spe))$svg_pvalue
    rownames(spe)[1:3] <- c("a", "a", NA)
    actual <- findSVGs(spe)
    expect_identical(rownames(actual), rownames(spe))
    rownames(actual) <- NULL
    expect_identical(getRowData(actual)$svg_pvalue, expected)
})
