spe <- simulateTissue(300, 60, n_domains = 3)
arguments <- list(spe, n_hidden = 32, n_latent = 6, n_epochs = 30)

test_that("a model embeds as findDomains does, also after saving", {
    model <- do.call(fitStaR, arguments)
    actual <- do.call(findDomains, c(arguments, n_domains = 3, method = "star"))
    embedding <- embedSpots(model, spe)
    expect_equal(
        scale(embedding, scale = FALSE),
        SingleCellExperiment::reducedDim(actual, "X_domain"),
        tolerance = 1e-4, ignore_attr = TRUE
    )
    path <- tempfile(c("rds", "model"))
    saveRDS(model, path[1L])
    saveModel(readRDS(path[1L]), path[2L])
    expect_identical(embedSpots(loadModel(path[2L], "StaR"), spe), embedding)
    expect_error(denoise(model, spe), "needs a Spot2vector model")
    expect_error(embedSpots(model, spe, mix = 0), "^StaR got .* 'mix'")
    expect_error(saveModel(model, NULL), "path must be")
    expect_error(loadModel(path[2L], "other"), "kind must be one of")
})

test_that("Spot2vector denoises and divides a domain", {
    model <- do.call(fitSpot2vector, arguments)
    expect_equal(
        embedSpots(model, spe, mix = 0.5),
        (embedSpots(model, spe, mix = 0) + embedSpots(model, spe, mix = 1)) / 2,
        tolerance = 1e-5
    )
    values <- denoise(model, spe)
    dropout <- denoise(model, spe, quantity = "dropout")
    expect_identical(dimnames(dropout), dimnames(values))
    expect_true(all(dropout > 0 & dropout < 1))
    gene <- rownames(values)[2L]
    expect_equal(
        denoise(model, spe, gene), values[gene, , drop = FALSE],
        tolerance = 1e-5
    )
    markers <- findDomainMarkers(spe, "annotation", denoised = values)
    expect_true(all(is.na(markers$pvalue)))

    spe$domain <- ifelse(spe$annotation == "domain_1", "one", "rest")
    actual <- findSubdomains(model, spe, "rest")
    expect_identical(is.na(actual$subdomain), spe$domain == "one")
    markers <- S4Vectors::metadata(actual)$subdomain$markers
    expect_identical(rownames(spe)[markers$gene_index], markers$gene)
    score <- scoreDomains(actual, "annotation", "subdomain")
    expect_gt(score$ARI, score$ARI_tiles)
})

test_that("VISGP's posterior follows a gradient, in the user's units", {
    coords <- SpatialExperiment::spatialCoords(spe)
    ramp <- rank(coords[, 1L]) / ncol(spe)
    SummarizedExperiment::assay(spe)[1L, ] <- round(40 * ramp)
    genes <- rownames(spe)[1:2]
    model <- fitVISGP(spe, genes, recipe = "published")
    expect_gt(model$table$spatial_share[1L], 0.95)
    expect_gt(model$table$length_scale[1L], diff(range(coords[, 1L])) / 5)
    actual <- predictVISGP(model, coords)
    expect_gt(cor(actual$mean[genes[1L], ], ramp), 0.99)
    expect_equal(t(actual$mean), embedSpots(model, spe), ignore_attr = TRUE)
    far <- predictVISGP(model, 1e9 + coords[1L, , drop = FALSE], genes[1L])
    prior <- model$table$spatial_variance[1L]
    expect_equal(c(far$mean, far$variance), c(0, prior), tolerance = 1e-5)
})

test_that("a recipe changes only the defaults of omitted options", {
    fitPublished <- function(...) {
        fitStaR(spe, recipe = "published", n_hidden = 8, n_epochs = 2, ...)
    }
    expect_equal(fitPublished()$options$learning_rate, 0.001)
    model <- fitPublished(learning_rate = 0.002)
    expect_equal(model$options$learning_rate, 0.002)
})

test_that("an unknown or abbreviated option is rejected", {
    for (fitModel in list(fitStaR, fitSpot2vector, fitScVIVA, fitVISGP)) {
        expect_error(
            fitModel(spe, recip = "fast"), "'recip'",
            class = "stbridge_input_error"
        )
    }
})
