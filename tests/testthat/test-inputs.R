## Kinds of input, each given to every analysis. Genes 1 to 6 are raised on the
## left, and 7 to 12 on the right.
n <- 120
set.seed(1)
xy <- cbind(x = sample(n) * 8, y = round(runif(n, 0, 1000)))
side <- as.integer(xy[, "x"] > 480)
values <- matrix(rpois(40 * n, 3 + 12 * outer(0:39 %/% 6, side, "==")), 40)
dimnames(values) <- list(paste0("g", 1:40), paste0("s", 1:n))
createSpe <- function(counts = values, coords = xy, ...) {
    spots <- list(truth = side, cell_type = factor(1:n %% 2))
    SpatialExperiment::SpatialExperiment(
        assays = list(counts = counts), spatialCoords = coords,
        colData = list2DF(utils::modifyList(spots, list(...)))
    )
}
genes <- paste0("g", c(1:3, 7:9))
pairs <- data.frame(ligand = c("g1", "g7"), receptor = c("g2", "g8"))
getGeneColumn <- function(spe, name) {
    rownames(spe) <- NULL # rowData() takes no missing name
    SummarizedExperiment::rowData(spe)[[name]]
}
createEmbedder <- function(fit) {
    function(spe, k) {
        embedSpots(fit(spe, n_hidden = 8L * k, n_latent = k, n_epochs = k), spe)
    }
}

## `k` is 2, as an integer or as a double.
analyses <- list(
    consensus = function(spe, k) findDomains(spe, k)$domain_confidence,
    prior = function(spe, k) findDomains(spe, k, "prior")$domain_confidence,
    cellClusters = function(spe, k) {
        as.integer(clusterCellStates(spe, n_genes = 20L * k)$cell_cluster)
    },
    cellLabels = function(spe, k) {
        spe <- annotateCells(spe, createSpe(), "truth", key_added = "label")
        spe$label_confidence
    },
    cellFractions = function(spe, k) {
        spe <- deconvolveSpots(spe, createSpe(), "truth")
        SingleCellExperiment::reducedDim(spe, "cell_fractions")[, 1L]
    },
    geneSetScores = function(spe, k) {
        spe <- scoreGeneSets(spe, list(set = genes), k)
        SingleCellExperiment::reducedDim(spe, "gene_set_scores")[, 1L]
    },
    svgs = function(spe, k) getGeneColumn(findSVGs(spe), "svg_qvalue")[1:12],
    markers = function(spe, k) findDomainMarkers(spe, "truth", n_genes = k)$auc,
    patterns = function(spe, k) {
        getGeneColumn(findPatterns(spe, k, genes), "pattern_correlation")[1:3]
    },
    interactions = function(spe, k) findInteractions(spe, pairs)$pvalue,
    typedInteractions = function(spe, k) {
        findInteractions(spe, pairs, cell_type_key = "cell_type")$pvalue
    },
    colocalization = function(spe, k) {
        findColocalization(spe, seq_len(ncol(spe)) %% 3, 100L * k)$pvalue
    },
    gradients = function(spe, k) {
        spe <- findGradients(spe, "truth", k - 1L, max_distance = 200L * k)
        S4Vectors::metadata(spe)$distance$genes$pvalue
    },
    conditions = function(spe, k) {
        patient <- seq_len(ncol(spe)) %% 4
        compareConditions(
            spe, patient %/% 2 + 1, patient, "truth", k, colocalization = FALSE
        )$expression$pvalue
    },
    enrich = function(spe, k) {
        enrichGenes(findSVGs(spe), list(set = genes), min_size = k)$pvalue
    },
    ripley = function(spe, k) {
        ripleyCurves(spe, "g1", max_radius = k)$scores$area
    },
    pseudobulk = function(spe, k) {
        sums <- pseudobulk(spe, "truth")
        as.vector(SummarizedExperiment::assay(sums))
    },
    composition = function(spe, k) {
        domainComposition(spe, groupby = "truth")$fraction
    },
    scores = function(spe, k) scoreDomains(spe, "truth", "cell_type")$spARI,
    sweep = function(spe, k) seedSweep(spe, "prior", k, "truth")$runs$spARI,
    StaR = createEmbedder(fitStaR),
    Spot2vector = createEmbedder(fitSpot2vector),
    ScVIVA = createEmbedder(fitScVIVA),
    VISGP = function(spe, k) embedSpots(fitVISGP(spe, "g1", n_steps = k), spe)
)
expected <- lapply(analyses, function(run) run(createSpe(), 2))

test_that("storage, extra columns and the type of an option change nothing", {
    sparse <- methods::as(values, "CsparseMatrix")
    unusual <- createSpe(
        DelayedArray::DelayedArray(sparse), array(as.integer(xy), dim(xy)),
        truth = ordered(side, c(0, 5, 1)), flag = c(NA, logical(n - 1)),
        note = rep(c(NA, "NA"), n / 2), nothing = rep(NA_character_, n)
    )
    for (name in names(analyses)) {
        expect_equal(
            analyses[[name]](unusual, 2L), expected[[name]], info = name
        )
    }
})

test_that("empty spots, zero genes and ambiguous names cause no NaN", {
    values[, 1:3] <- 0L
    values[21L, ] <- 0L
    rownames(values)[22:24] <- c("twin", "twin", NA)
    spe <- createSpe(DelayedArray::DelayedArray(values))
    for (name in names(analyses)) {
        actual <- analyses[[name]](spe, 2)
        if (name == "VISGP") actual <- actual[-(1:3), ]
        if (name %in% c("cellClusters", "geneSetScores")) {
            actual <- actual[-(1:3)]
        }
        expect_true(length(actual) > 0 && all(is.finite(actual)), info = name)
    }
})

test_that("every analysis rejects invalid counts and coordinates alike", {
    expectInputError <- function(spe, message, except) {
        for (name in setdiff(names(analyses), c(except, "composition"))) {
            expect_error(
                analyses[[name]](spe, 2), message,
                class = "stbridge_input_error", info = name
            )
        }
    }
    logged <- createSpe(DelayedArray::DelayedArray(log1p(values)))
    SummarizedExperiment::assay(logged, "raw") <- values
    expectInputError(
        logged, "set assay.type to 'raw'",
        except = c("scores", "colocalization")
    )
    expectInputError(
        createSpe(coords = replace(xy, 5, NA)), "spots 's5'",
        except = c("markers", "cellClusters", "geneSetScores", "conditions")
    )
    expectInputError(createSpe()[, 1:5], "at least 10", except = "conditions")
})

test_that("a missing label is not the label 'NA'", {
    spe <- createSpe(truth = replace(c("NA", "right")[side + 1], 1:10, NA))
    expect_equal(scoreDomains(spe, "truth", "truth")$n_spots, n - 10)
    expect_setequal(findDomainMarkers(spe, "truth")$group, c("NA", "right"))
})

test_that("sizes past the limits are rejected immediately", {
    expect_error(simulateTissue(1e12), "at most 100,000,000")
    labels <- rep(1:2, 50001)
    distances <- DelayedArray::ConstantArray(rep(length(labels), 2), 1)
    expect_error(spARI(labels, labels, dist_mat = distances), "to 50000 spots")
    expect_error(
        spARI(labels, labels, cbind(seq_along(labels)), f_func_input = sqrt),
        "to 100000 spots per section"
    )
})
