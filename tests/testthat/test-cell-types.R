tissue <- simulateTissue(600, 100, n_domains = 3, kind = "cells")
getCounts <- function(x) SummarizedExperiment::assay(x, "counts")
createReference <- function(assays = list(counts = counts)) {
    SingleCellExperiment::SingleCellExperiment(
        assays, colData = data.frame(cell_type = labels)
    )
}
counts <- getCounts(tissue)[, c(TRUE, FALSE)]
labels <- sub("$", " cell", tissue$cell_type[c(TRUE, FALSE)])
reference <- createReference()
spe <- tissue[, c(FALSE, TRUE)]
spe$cell_type <- NULL
getFractions <- function(...) {
    SingleCellExperiment::reducedDim(deconvolveSpots(...), "cell_fractions")
}
fractions <- getFractions(spe, reference)

python <- reticulate::import(.state$package, convert = FALSE)
## Runs the public Python function `name`, and evaluates `expression` of `adata`.
runPython <- function(name, expression, ...) {
    adata <- asAnnData(spe)
    python[[name]](adata, ...)
    reticulate::py_eval(paste("lambda adata:", expression))(adata)
}
h5adPath <- tempfile(fileext = ".h5ad")
referenceSpe <- SpatialExperiment::SpatialExperiment(
    assays = list(counts = counts), colData = data.frame(cell_type = labels)
)
suppressWarnings(asAnnData(referenceSpe))$write_h5ad(h5adPath)

test_that("fractions equal Python's, and have the names of the types", {
    expect_identical(
        dimnames(fractions), list(colnames(spe), sort(unique(labels)))
    )
    expected <- runPython(
        "deconvolve_spots", "adata.obsm['cell_fractions'].to_numpy()", h5adPath
    )
    expect_equal(unname(fractions), expected)
})

test_that("every form of a reference gives the same fractions", {
    rdsPath <- tempfile(fileext = ".rds")
    saveRDS(reference, rdsPath)
    expect_equal(getFractions(spe, h5adPath), fractions)
    expect_equal(getFractions(spe, rdsPath), fractions)
    expect_equal(getFractions(spe, reference, labels), fractions)
    twoAssays <- createReference(list(logs = log1p(counts), X = counts))
    expect_message(actual <- getFractions(spe, twoAssays), "its assay 'X'")
    expect_equal(actual, fractions)
    twoAssays <- createReference(list(counts = counts * 0 + 1, umi = counts))
    expect_equal(
        getFractions(spe, twoAssays, assay.type.ref = "umi"), fractions
    )
    withRaw <- createReference(list(X = log1p(counts[1:5, ])))
    SingleCellExperiment::altExp(withRaw, "raw") <- reference
    expect_message(actual <- getFractions(spe, withRaw), "experiment 'raw'")
    expect_equal(actual, fractions)
})

test_that("a Seurat object is a reference", {
    skip_if_not_installed("SeuratObject")
    rownames(counts) <- rownames(spe) <- chartr("_", "-", rownames(counts))
    seurat <- SeuratObject::CreateSeuratObject(counts)
    seurat$cell_type <- labels
    expect_equal(getFractions(spe, seurat), fractions)
})

test_that("an invalid reference is an input error", {
    expectInputError <- function(message, ...) {
        expect_error(
            deconvolveSpots(spe, ...), message, class = "stbridge_input_error"
        )
    }
    expectInputError(
        "reference: .* log-normalised", createReference(list(log1p(counts)))
    )
    expectInputError("share 5 genes", reference[1:5, ])
    expectInputError("types are: 'cell_type'", reference, "type")
    expectInputError("'umi' is not an assay", reference, assay.type.ref = "umi")
    expectInputError("must be a SingleCellExperiment", counts)
    expectInputError("does not exist", "absent.rds")
    expectInputError("only if reference is an object", h5adPath, labels)
    expectInputError("reference must be given")
})

test_that("composition and covariates accept the name of the fractions", {
    spe <- deconvolveSpots(spe, reference)
    composition <- domainComposition(spe, "cell_fractions", "annotation")
    expected <- rowsum(fractions, spe$annotation) / c(table(spe$annotation))
    expect_identical(levels(composition$label), colnames(fractions))
    expect_equal(composition$fraction, c(t(expected)), tolerance = 1e-5)
    getPvalues <- function(covariates) {
        SummarizedExperiment::rowData(findSVGs(spe, covariates))$svg_pvalue
    }
    expect_equal(
        getPvalues("cell_fractions"), getPvalues(fractions[, -1L]),
        tolerance = 1e-3
    )
})

test_that("labels equal Python's, from a reference and from markers", {
    expression <- "adata.obs['cell_type_confidence'].to_numpy()"
    result <- annotateCells(spe, reference)
    expect_equal(
        result$cell_type_confidence,
        c(runPython("annotate_cells", expression, h5adPath))
    )
    truth <- paste(tissue$cell_type[c(FALSE, TRUE)], "cell")
    expect_gt(mean(paste(result$cell_type) == truth), 0.8)

    table <- findDomainMarkers(referenceSpe, "cell_type", n_genes = 2)
    markers <- split(table$gene, table$group)
    expected <- c(runPython("annotate_cells", expression, markers = markers))
    for (value in list(markers, table)) {
        result <- annotateCells(spe, markers = value)
        expect_equal(result$cell_type_confidence, expected)
    }
})

test_that("clusters equal Python's, and a rerun replaces X_pca", {
    result <- clusterCellStates(spe)
    expected <- runPython(
        "cluster_cells", "adata.obs['cell_cluster'].astype(int).to_numpy()"
    )
    expect_equal(as.integer(result$cell_cluster), c(expected))
    expect_identical(clusterCellStates(result), result)
})

test_that("scores equal Python's, also if spots have the same name", {
    sets <- list(`set 1` = rownames(spe)[1:10], gene_index = rownames(spe)[11])
    expected <- runPython(
        "score_gene_sets", "adata.obsm['gene_set_scores'].to_numpy()", sets
    )
    colnames(spe)[2L] <- colnames(spe)[1L]
    dimnames(expected) <- list(colnames(spe), names(sets))
    expect_equal(
        SingleCellExperiment::reducedDim(
            scoreGeneSets(spe, sets), "gene_set_scores"
        ),
        expected
    )
})
