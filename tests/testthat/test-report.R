readReport <- function(path) {
    paste(readLines(path, encoding = "UTF-8", warn = FALSE), collapse = "\n")
}

listSections <- function(page) {
    titles <- regmatches(page, gregexpr("<h2>[^<]*</h2>", page))[[1L]]
    gsub("</?h2>", "", titles)
}

test_that("the report has the stored results, given tables and the image", {
    spe <- simulateTissue(600, 40, 3, kind = "cells")
    spe <- findSVGs(findDomains(spe, 3))
    spe <- renameDomains(spe, c("1" = "\u80bf\u7624"))
    spe <- findGradients(spe, "domain", "2")
    SpatialExperiment::imgData(spe) <- S4Vectors::DataFrame(
        sample_id = spe$sample_id[1L], image_id = "stain",
        data = I(list(SpatialExperiment::SpatialImage(
            grDevices::as.raster(matrix("pink", 20, 20))
        ))),
        scaleFactor = 20 / max(SpatialExperiment::spatialCoords(spe))
    )
    study <- spe
    study$patient <- rep(c("a", "b", "c", "d"), 150)
    study$condition <- rep(c("healthy", "ill"), 300)
    genes <- rownames(spe)
    pairs <- data.frame(ligand = genes[1:3], receptor = genes[4:6])
    path <- withr::local_tempfile(fileext = ".html")
    writeReport(
        spe, path, title = "<b>A</b>", genes = genes[40L],
        colocalization = findColocalization(spe, "cell_type"),
        interactions = list(
            findInteractions(spe, pairs),
            findInteractions(spe, pairs, cell_type_key = "cell_type")
        ),
        enrichment = enrichGenes(spe, gene_sets = list(first = genes[1:15])),
        comparison = compareConditions(
            study, "condition", "patient", groupby = "domain",
            sample_key = "patient",
            colocalization = FALSE, expression = FALSE
        )
    )
    page <- readReport(path)
    expect_contains(listSections(page), c(
        "Domains", "Markers", "Variable genes", "Colocalization", "Gradients",
        "Conditions", "Pairs", "Pairs by type", "Gene sets", "Methods"
    ))
    for (expected in c(
        "<h1>&lt;b&gt;A&lt;/b&gt;</h1>", "The tissue image.",
        "data-value=\"\u80bf\u7624\"",
        sprintf("data-value=\"%d\"", sum(spe$domain == "2"))
    )) {
        expect_true(grepl(expected, page, fixed = TRUE), label = expected)
    }
})

test_that("a file that is not a report is not replaced", {
    path <- withr::local_tempfile(lines = "notes")
    expect_error(
        writeReport(simulateTissue(200, 30), path), "not a stbridge report",
        class = "stbridge_input_error"
    )
    expect_identical(readLines(path), "notes")
})
