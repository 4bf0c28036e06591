spe <- simulateTissue(600, 100, n_domains = 3)
examples <- replace(spe$annotation, -seq(1, 600, by = 15), NA)
getAccuracy <- function(result) {
    mean(as.character(result$region) == as.character(result$annotation))
}

test_that("a vector of examples equals a column, and recovers the regions", {
    result <- annotateDomains(spe, examples)
    expect_gt(getAccuracy(result), 0.85)
    expect_setequal(
        setdiff(.getColumnNames(result), .getColumnNames(spe)),
        c("region", "region_confidence", "region_provenance")
    )
    spe$examples <- as.character(examples)
    expect_identical(
        as.character(annotateDomains(spe, "examples")$region),
        as.character(result$region)
    )
})

test_that("a reference supplies the labels, as a column or a vector", {
    study <- simulateTissue(1200, 100, n_domains = 3, n_sections = 2)
    isQuery <- study$sample_id == study$sample_id[1L]
    query <- study[, isQuery]
    reference <- study[100:1, which(!isQuery)[-1L]]
    reference$expert <- reference$annotation
    result <- annotateDomains(query, "expert", reference)
    expect_gt(getAccuracy(result), 0.85)
    expect_identical(
        as.character(
            annotateDomains(query, paste(reference$expert), reference)$region
        ),
        as.character(result$region)
    )
    expect_error(
        annotateDomains(query, "expert", "file.rds"), "reference must be",
        class = "stbridge_input_error"
    )
})
