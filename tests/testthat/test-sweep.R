tissue <- simulateTissue(600, 60, n_domains = 3, n_sections = 2)
createNoisyMethod <- function(fraction) {
    function(section, seed) {
        labels <- as.character(section$annotation)
        replace(labels, seq_len(fraction * ncol(section)) + seed, "other")
    }
}

test_that("a sweep scores built-in methods and R functions per sample", {
    methods <- list(
        list(method = "prior", alpha = 2), mine = createNoisyMethod(0.3)
    )
    result <- seedSweep(tissue, methods, c(4, 9), "annotation")
    runs <- result$runs
    expect_equal(runs$method, rep(c("prior", "mine"), each = 4))
    single <- tissue[, tissue$sample_id == runs$sample[4]]
    single <- findDomains(single, 3, "prior", alpha = 2, random_state = 9)
    single$mine <- createNoisyMethod(0.3)(single, 9)
    scores <- c("ARI", "NMI", "spARI")
    expected <- rbind(
        scoreDomains(single, "annotation"),
        scoreDomains(single, "annotation", "mine")
    )
    expect_equal(runs[c(4, 8), scores], expected[scores], ignore_attr = TRUE)
    pooled <- subset(result$summary, sample == "pooled" & score == "ARI")
    expect_equal(pooled$p5[2], quantile(runs$ARI[5:8], 0.05, names = FALSE))
    means <- tapply(runs$ARI, runs[c("sample", "method")], mean)
    gains <- means[, "prior"] - means[, "mine"]
    expect_equal(
        result$tests$pvalue[1],
        wilcox.test(gains, alternative = "greater")$p.value
    )
})

test_that("failures are counted, and a saved sweep resumes", {
    directory <- tempfile()
    calls <- new.env()
    failOnOddSeeds <- function(section, seed) {
        calls$seeds <- c(calls$seeds, seed)
        if (seed == 1) stop("run failed")
        labels <- stats::setNames(section$annotation, colnames(section))
        if (seed == 3) labels[1] <- NA
        labels[order(seq_along(labels) %% (seed + 1))]
    }
    single <- tissue[, tissue$sample_id == tissue$sample_id[1]]
    expect_warning(
        seedSweep(single, failOnOddSeeds, 3, folder = directory), "1 of 3 runs"
    )
    expect_warning(
        result <- seedSweep(single, failOnOddSeeds, 4, folder = directory)
    )
    expect_equal(calls$seeds, 0:3)
    expect_equal(result$runs$agreement, c(1, NA, 1, NA))
    expect_equal(result$runs$error[1:2], c("", "run failed"))
    expect_match(result$runs$error[4], "got no label")
    expect_equal(result$summary$n_failed, 2)
    expect_equal(nrow(result$tests), 0)
})

test_that("a saved sweep rejects a different function", {
    directory <- tempfile()
    first <- seedSweep(tissue, createNoisyMethod(0.3), 2, folder = directory)
    expect_identical(
        seedSweep(tissue, createNoisyMethod(0.3), 2, folder = directory), first
    )
    expect_error(
        seedSweep(tissue, createNoisyMethod(0.2), 2, folder = directory),
        "differs in methods",
        class = "stbridge_input_error"
    )
})
