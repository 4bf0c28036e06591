## Prints the seconds of each function, under its name in functions.py.
## Arguments: n_spots, n_genes, kind, density, and the names of the rows.
library(stbridge)

arguments <- commandArgs(TRUE)
selectedNames <- arguments[-(1:4)]
times <- new.env()

## Times `value` if `name` is selected, and returns a function that gives it.
## An unselected value is computed only if a selected row needs it. `after`
## computes the prerequisites, which are not timed.
timeCall <- function(name, value, suffix = "", after = NULL) {
    if (name %in% selectedNames) {
        force(after)
        start <- Sys.time()
        force(value)
        times[[paste0("`", name, "`", suffix)]] <-
            as.numeric(Sys.time() - start, units = "secs")
    }
    function() value
}

timePlot <- function(name, plot, after = NULL) {
    file <- tempfile(fileext = ".png")
    timeCall(
        paste0("pl.", name),
        ggplot2::ggsave(file, plot, width = 8, height = 6, dpi = 100),
        after = after
    )
}

makePairs <- function(spe) {
    data.frame(ligand = rownames(spe)[1:100], receptor = rownames(spe)[101:200])
}

makeGeneSets <- function(spe) {
    starts <- seq(1, nrow(spe), 5)
    sets <- lapply(starts, function(start) {
        rownames(spe)[start:min(start + 39, nrow(spe))]
    })
    stats::setNames(sets, starts)
}

timeAnalyses <- function(spe, genes) {
    markers <- timeCall("find_markers", findDomainMarkers(spe))
    patterns <- timeCall("find_patterns", findPatterns(spe))
    file <- tempfile(fileext = ".html")
    timeCall("write_report", writeReport(patterns(), file), after = patterns())
    timeCall("find_interactions", findInteractions(spe, makePairs(spe)))
    sets <- makeGeneSets(spe)
    timeCall("enrich", enrichGenes(spe, sets))
    timeCall("ripley", ripleyCurves(spe, genes))
    timeCall("composition", domainComposition(spe))
    timeCall("pseudobulk", pseudobulk(spe))
    timeCall("score_domains", scoreDomains(spe, "annotation"))
    timeCall("spari", spARI("annotation", "domain", spe = spe))
    timeCall("perm_test", perm_test("annotation", "domain", spe = spe))
    embedding <- SingleCellExperiment::reducedDim(spe, "X_domain")
    timeCall("mclust", runMclust(embedding, 7))
    sweep <- timeCall("seed_sweep", seedSweep(spe, "prior", 3, "annotation"))
    adata <- timeCall("from_spe", asAnnData(spe))
    timeCall("to_spe", asSpatialExperiment(adata()), after = adata())
    timeCall("pl.interaction", interactionMap(spe, genes[1], genes[2]))
    timeCall(
        "find_domains", findDomains(spe, key_added = "chosen"),
        ", choosing the number"
    )
    timePlot("domains", plotDomains(spe))
    timePlot("values", plotValues(spe, "domain_confidence"))
    timePlot("genes", plotGenes(spe, genes))
    timePlot("composition", plotComposition(spe))
    timePlot("markers", plotMarkers(spe, table = markers()), markers())
    timePlot("sweep", plotSweep(sweep()), sweep())
}

timeCellTypes <- function(spe, simulate) {
    delayedAssign("reference", simulate(min(ncol(spe), 3000), kind = "cells"))
    timeCall("cluster_cells", clusterCellStates(spe))
    timeCall(
        "annotate_cells",
        annotateCells(spe, reference, key_added = "predicted_type"),
        after = reference
    )
    fractions <- timeCall(
        "deconvolve_spots", deconvolveSpots(spe, reference),
        after = reference
    )
    timePlot("fractions", plotFractions(fractions()), fractions())
    sets <- utils::head(makeGeneSets(spe), 50)
    timeCall("score_gene_sets", scoreGeneSets(spe, sets))
    table <- timeCall(
        "find_colocalization", findColocalization(spe, "cell_type")
    )
    timePlot("colocalization", plotColocalization(table()), table())
    pairs <- timeCall(
        "find_interactions",
        findInteractions(spe, makePairs(spe), cell_type_key = "cell_type"),
        ", by cell type"
    )
    timePlot("typed_interactions", plotInteractions(pairs()), pairs())
    gradients <- timeCall(
        "find_gradients", findGradients(spe, "annotation", "domain_1")
    )
    timePlot("gradients", plotGradients(gradients()), gradients())
    delayedAssign("study", local({
        sections <- simulate(ncol(spe), n_sections = 6)
        sections$treated <- as.integer(factor(sections$sample_id)) > 3
        sections
    }))
    comparison <- timeCall(
        "compare_conditions",
        compareConditions(study, "treated", "sample_id", groupby = "cell_type"),
        after = study
    )
    timePlot("conditions", plotConditions(comparison()), comparison())
}

timeModels <- function(spe, genes) {
    timeShortFit <- function(name, fit) {
        timeCall(name, fit(spe, n_epochs = 2, device = "cpu"), ", two epochs")
    }
    timeMethod <- function(name, method, model, ...) {
        timeCall(name, method(model(), ...), after = model())
    }
    star <- timeShortFit("StaR", fitStaR)
    timeMethod("StaR.embed", embedSpots, star, spe)
    spot <- timeShortFit("Spot2vector", fitSpot2vector)
    timeMethod("Spot2vector.embed", embedSpots, spot, spe)
    timeMethod("denoise", denoise, spot, spe, spot()$genes[1:20])
    timeMethod("subdomains", findSubdomains, spot, spe, "1")
    file <- tempfile()
    saved <- timeMethod("save", saveModel, spot, file)
    timeCall("load", loadModel(file, "Spot2vector"), after = saved())
    gp <- timeCall("VISGP", fitVISGP(spe, genes, device = "cpu"), ", 20 genes")
    coordinates <- SpatialExperiment::spatialCoords(spe)
    timeMethod("predict", predictVISGP, gp, coordinates)
    viva <- timeShortFit("ScVIVA", fitScVIVA)
    timeMethod("ScVIVA.embed", embedSpots, viva, spe)
    timeMethod("normalised", normalisedExpression, viva, spe, genes)
    timeMethod("niche_composition", nicheComposition, viva, spe)
    timeMethod("niche_state", nicheState, viva, spe)
    timeMethod("map_query", mapQuery, viva, spe, n_epochs = 1)
    delayedAssign("type", viva()$cell_types[1])
    timeMethod("differential_expression", lvmDE, viva, spe, "cell_type", type)
    timeMethod("niche_de", nicheDE, viva, spe, "cell_type", type)
}

timeFunctions <- function(n_spots, n_genes, defaultKind, density) {
    simulate <- function(n_spots, kind = defaultKind, ...) {
        simulateTissue(
            n_spots, n_genes, 7,
            kind = kind, density = density, random_state = 7, ...
        )
    }
    spe <- timeCall("simulate", simulate(n_spots))()
    spe <- timeCall("find_domains", findDomains(spe, 7))()
    spe <- timeCall("find_svgs", findSVGs(spe))()
    effects <- SummarizedExperiment::rowData(spe)$svg_effect
    genes <- rownames(spe)[order(-effects)[1:20]]
    timeAnalyses(spe, genes[1:4])
    timeModels(spe, genes)
    timeCellTypes(spe, simulate)
}

invisible(timeFunctions(600, 200, "cells", 0.4)) # warm-up run
parameters <- lapply(arguments[1:4], utils::type.convert, as.is = TRUE)
invisible(do.call(timeFunctions, parameters))
writeLines(paste(names(times), unlist(mget(names(times), times))))
