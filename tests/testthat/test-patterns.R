spe <- findPatterns(simulateTissue(1200, 150, n_domains = 3, n_sections = 2))
genes <- SummarizedExperiment::rowData(spe)
markers <- genes[genes$role == "domain", ]
sets <- split(rownames(markers), markers$marker_of, drop = TRUE)

test_that("each domain's markers are a pattern whose map is that domain", {
    expect_equal(!is.na(genes$pattern), genes$svg_qvalue < 0.05)
    spe <- findPatterns(spe, genes = rownames(markers))
    genes <- SummarizedExperiment::rowData(spe)
    maps <- SingleCellExperiment::reducedDim(spe, "X_pattern")
    best <- vapply(sets, function(set) {
        which.max(table(genes[set, "pattern"]))
    }, 1L)
    expect_length(unique(best), 3L)
    for (domain in names(sets)) {
        expect_gt(cor(maps[, best[domain]], spe$annotation == domain), 0.7)
    }
    named <- findPatterns(spe, 2, unlist(sets[1:2]), key_added = "two")
    two <- SummarizedExperiment::rowData(named)$two
    expect_equal(sum(table(two, genes$marker_of) > 0), 2L)
})

test_that("patterns use the assay that the genes were tested on", {
    one <- spe[, spe$sample_id == spe$sample_id[1L]]
    halved <- SummarizedExperiment::assay(one, "counts") / 2
    SummarizedExperiment::assay(one, "half") <- halved
    one <- findSVGs(one, assay.type = "half", allow_fractional = TRUE)
    getRecord <- function(...) {
        S4Vectors::metadata(findPatterns(one, ...))$pattern
    }
    expect_equal(getRecord()$params$assay.type, "half")
    expect_equal(getRecord(assay.type = "counts")$params$assay.type, "counts")
})

test_that("a gene without a name is grouped like the others", {
    rownames(spe)[1L] <- NA
    actual <- findPatterns(spe)
    expect_equal(rownames(actual), rownames(spe))
    actualGenes <- SummarizedExperiment::rowData(`rownames<-`(actual, NULL))
    expect_equal(actualGenes$pattern, genes$pattern)
})

test_that("enrichment equals phyper, from a list, a file or the results", {
    called <- rownames(genes)[genes$svg_qvalue < 0.05]
    actual <- enrichGenes(called, sets, rownames(spe))
    size <- unname(lengths(sets[actual$term]))
    overlap <- vapply(sets[actual$term], function(set) sum(set %in% called), 1L)
    expected <- phyper(
        unname(overlap) - 1, size, 150 - size, length(called),
        lower.tail = FALSE
    )
    expect_equal(actual$pvalue, expected)
    expect_equal(actual$qvalue, p.adjust(expected, "BH"))

    file <- tempfile(fileext = ".gmt")
    members <- vapply(sets, paste, "", collapse = "\t")
    writeLines(paste(names(sets), "", members, sep = "\t"), file)
    all <- enrichGenes(spe, file)
    expect_equal(all$pvalue[all$group == "variable genes"], expected)
    expect_contains(all$group, "pattern 1")
})

test_that("called pairs are compared with tested pairs", {
    pairs <- data.frame(
        ligand = sets[[1]][1:7], receptor = factor(sets[[2]][1:7]),
        qvalue = c(0.01, 0.01, 0.5, 0.5, 0.5, 0.5, NA)
    )
    actual <- enrichGenes(pairs, sets)
    expect_equal(actual$background_size, c(12L, 12L))
    expect_equal(actual$overlap, c(2L, 2L))
    s4Pairs <- S4Vectors::DataFrame(pairs)
    expect_equal(enrichGenes(s4Pairs, S4Vectors::SimpleList(sets)), actual)
    expect_equal(nrow(enrichGenes(pairs[3:7, ], sets, min_size = 1)), 0L)
})

test_that("sets of another case, or without names, are rejected", {
    errorClass <- "stbridge_input_error"
    upper <- lapply(sets, toupper)
    expect_error(enrichGenes(spe, upper), "Only 0 of 150", class = errorClass)
    expect_error(enrichGenes(spe, unname(sets)), "name", class = errorClass)
    expect_error(enrichGenes(spe, stack(sets)), "a table", class = errorClass)
})
