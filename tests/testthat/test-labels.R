study <- simulateTissue(800, 60, n_domains = 3, n_sections = 2)
joint <- findDomains(study, 3)

splitBySample <- function(spe) {
    lapply(unique(spe$sample_id), function(id) spe[, spe$sample_id == id])
}

removeProvenance <- function(spe) {
    spe$domain_provenance <- NULL
    spe
}

expectPoolingError <- function(spe, pattern = "clustered separately") {
    testthat::expect_error(pseudobulk(spe), pattern)
    testthat::expect_error(findDomainMarkers(spe), pattern)
    testthat::expect_error(domainComposition(spe), pattern)
}

test_that("a column that names separate sections is the sample_key", {
    spe <- study
    offset <- 1e5 * as.integer(factor(spe$sample_id))
    coords <- SpatialExperiment::spatialCoords(spe)
    spe <- SpatialExperiment::SpatialExperiment(
        list(counts = SummarizedExperiment::assay(spe, "counts")),
        colData = data.frame(patient = spe$sample_id),
        spatialCoords = coords + offset
    )
    expect_message(spe <- findDomains(spe, 3), "'patient' names 2 sections")
    expect_identical(spe$domain, joint$domain)
    record <- S4Vectors::metadata(spe)$domain
    expect_identical(record$params$sample_key, "patient")
    expect_identical(ncol(expect_silent(pseudobulk(spe))), 6L)
    expect_silent(findSVGs(spe, sample_key = "sample_id"))
})

test_that("labels of separate runs are not pooled", {
    parts <- lapply(splitBySample(study), findDomains, 3)
    combined <- do.call(SingleCellExperiment::cbind, parts)
    expectPoolingError(combined)
    expectPoolingError(removeProvenance(combined))
    rerun <- findDomains(combined, 3)
    expect_identical(rerun$domain, joint$domain)
    expect_identical(sum(names(S4Vectors::metadata(rerun)) == "domain"), 1L)
    expectPoolingError(rerun, NA)
    levels(parts[[2L]]$domain) <- c("2", "1", "3")
    expectPoolingError(do.call(SingleCellExperiment::cbind, parts), NA)
    combined <- do.call(SingleCellExperiment::cbind, splitBySample(joint))
    expectPoolingError(combined, NA)
    expectPoolingError(removeProvenance(combined), NA)
})

test_that("analyses of a result use its assay", {
    spe <- study
    counts <- SummarizedExperiment::assay(spe, "counts")
    SummarizedExperiment::assay(spe, "decont") <- counts * (1:60 / 70 + 0.1)
    spe <- findDomains(spe, 3, assay.type = "decont", allow_fractional = TRUE)
    expected <- findDomainMarkers(
        spe, assay.type = "decont", allow_fractional = TRUE
    )
    expect_identical(findDomainMarkers(spe), expected)
    raw <- findDomainMarkers(spe, assay.type = "counts")
    expect_identical(raw$auc, findDomainMarkers(
        spe, assay.type = "counts", allow_fractional = FALSE
    )$auc)
    expect_false(identical(raw$auc, expected$auc))
    spe <- findDomains(spe, 2, use_rep = "X_domain", key_added = "coarse")
    spe <- findPatterns(runMclust(spe, 3))
    for (key in c("coarse", "mclust", "svg", "pattern")) {
        params <- S4Vectors::metadata(spe)[[key]]$params
        expect_identical(params$assay.type, "decont")
    }
    markers <- findDomainMarkers(spe, "annotation")
    expect_identical(attr(markers, "stbridge")$params$assay.type, "decont")
})

test_that("a rerun keeps edited labels", {
    for (names in list(c("WM", "2", "3"), c("2", "1", "3"), c("1", "1", "3"))) {
        spe <- runMclust(joint, 3)
        levels(spe$domain) <- levels(spe$mclust) <- names
        expect_error(findDomains(spe, 2), "'domain', whose labels were edited")
        expect_error(runMclust(spe, 2), "'mclust', whose labels were edited")
    }
    spe <- removeProvenance(joint)
    levels(spe$domain)[1L] <- "WM"
    expect_error(findDomains(spe, 2), "labels were edited")
})

test_that("subsets and dropped levels are not edits", {
    spe <- runMclust(joint, 3)[, rev(which(joint$domain != "1"))]
    spe$domain <- droplevels(spe$domain)
    expect_identical(levels(findDomains(spe, 2)$domain), c("1", "2"))
    expect_identical(levels(runMclust(spe, 2)$mclust), c("1", "2"))
    legacy <- findDomains(removeProvenance(spe), 2)
    expect_identical(levels(legacy$domain), c("1", "2"))
})
