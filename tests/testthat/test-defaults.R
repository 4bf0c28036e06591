## The public Python function, or the methods, behind each R function. A class
## stands for its constructor.
counterparts <- list(
    readSpatial = "read", annotateDomains = "annotate_domains",
    annotateCells = "annotate_cells", clusterCellStates = "cluster_cells",
    deconvolveSpots = "deconvolve_spots", scoreGeneSets = "score_gene_sets",
    renameDomains = "rename_domains", findGradients = "find_gradients",
    findColocalization = "find_colocalization",
    compareConditions = "compare_conditions",
    plotColocalization = "pl.colocalization", plotGradients = "pl.gradients",
    plotInteractions = "pl.typed_interactions",
    plotConditions = "pl.conditions", plotDomains = "pl.domains",
    plotFractions = "pl.fractions", plotMarkers = "pl.markers",
    plotComposition = "pl.composition", domainColors = "pl.domain_colors",
    asAnnData = "from_spe", asSpatialExperiment = "to_spe",
    denoise = "Spot2vector.denoise", domainComposition = "composition",
    enrichGenes = "enrich", findDomainMarkers = "find_markers",
    findDomains = "find_domains", findInteractions = "find_interactions",
    findPatterns = "find_patterns", findSVGs = "find_svgs",
    findSubdomains = "Spot2vector.subdomains",
    fitScVIVA = c("ScVIVA", "ScVIVA.fit"),
    fitSpot2vector = c("Spot2vector", "Spot2vector.fit"),
    fitStaR = c("StaR", "StaR.fit"), fitVISGP = c("VISGP", "VISGP.fit"),
    lvmDE = "ScVIVA.differential_expression", mapQuery = "ScVIVA.map_query",
    nicheComposition = "ScVIVA.niche_composition", nicheDE = "ScVIVA.niche_de",
    nicheState = "ScVIVA.niche_state",
    normalisedExpression = "ScVIVA.normalised", perm_test = "perm_test",
    predictVISGP = c("VISGP.predict", "VISGP.load"), pseudobulk = "pseudobulk",
    ripleyCurves = "ripley", runMclust = "mclust",
    scoreDomains = "score_domains", seedSweep = "seed_sweep",
    simulateTissue = "simulate", spARI = "spari"
)

## Python has no BiocParallel back end, and must not fork by default. Its
## `layer = None` means `X`. runScVIVA() has no counterpart. Python draws the
## tissue image only under labels.
rOnlyDefaults <- list(
    perm_test = c("use_parallel", "BPPARAM"), runScVIVA = "key_added",
    plotValues = "image", plotGenes = "image", plotFractions = "image"
)

getPythonDefaults <- function(path) {
    .getPythonModule("api")
    package <- reticulate::import(.state$package, convert = FALSE)
    getDefaults <- reticulate::py_eval(paste(
        "lambda package, path: {name: parameter.default",
        "for name, parameter in __import__('inspect').signature(",
        "__import__('operator').attrgetter(path)(package)).parameters.items()",
        "if parameter.default is not parameter.empty}"
    ))
    getDefaults(package, path)
}

test_that("each R default equals that of the public Python function", {
    for (name in getNamespaceExports("stbridge")) {
        defaults <- formals(getExportedValue("stbridge", name))
        defaults <- Filter(\(x) !is.null(x) && !is.symbol(x), as.list(defaults))
        expect_identical(defaults[["assay.type"]] %||% "counts", "counts")
        defaults[c("assay.type", rOnlyDefaults[[name]])] <- NULL
        expected <- do.call(c, lapply(counterparts[[name]], getPythonDefaults))
        for (parameter in names(defaults)) {
            expect_equal(
                defaults[[parameter]], expected[[parameter]],
                info = paste(name, parameter)
            )
        }
    }
})

## These functions declare every option of their Python counterparts.
explicitFunctions <- c(
    "findDomains", "fitScVIVA", "fitSpot2vector", "fitStaR", "fitVISGP",
    "lvmDE", "nicheDE"
)

for (name in explicitFunctions) {
    test_that(paste(name, "declares each Python option with its default"), {
        expected <- do.call(c, lapply(counterparts[[name]], getPythonDefaults))
        ## R has one set of coordinates and never modifies its input.
        expected[c("spatial_key", "copy")] <- NULL
        actual <- as.list(formals(getExportedValue("stbridge", name)))
        ## The previous test checks the default of `assay.type`.
        expect_contains(names(actual), c("...", "assay.type"))
        expect_identical(
            "subset.row" %in% names(actual), "mask_var" %in% names(expected)
        )
        expected[c("layer", "mask_var")] <- NULL
        expect_contains(names(actual), names(expected))
        for (parameter in names(expected)) {
            default <- expected[[parameter]]
            ## NULL in R stands for Python's FROM_FIT.
            if (any(endsWith(class(default), ".FromFit"))) default <- NULL
            expect_equal(actual[[parameter]], default, info = parameter)
        }
    })
}

test_that("the neighborhood functions and plots have each Python option", {
    pattern <- "Colocalization|Interactions|Gradients|Conditions"
    pythonOnly <- c("layer", "spatial_key", "mask_var")
    for (name in grep(pattern, names(counterparts), value = TRUE)) {
        expect_contains(
            c(names(formals(getExportedValue("stbridge", name))), pythonOnly),
            names(getPythonDefaults(counterparts[[name]]))
        )
    }
})

getOptions <- function(spe, required, method = "consensus", ..., size = 5) {
    .getUserOptions(...)
}

test_that("only the options that the user gave are sent", {
    expected <- list(required = 1)
    expect_identical(getOptions(NULL, 1), expected)
    expect_identical(getOptions(NULL, 1, NULL, alpha = NULL), expected)
    expect_identical(do.call(getOptions, list(NULL, 1)), expected)
    expect_identical(
        lapply(list(NULL), getOptions, 1, size = 5, alpha = 2),
        list(list(required = 1, size = 5, alpha = 2))
    )
    expect_error(getOptions(NULL), "required must be given")
    expect_error(getOptions(NULL, 1, "prior", 2), "Name every option")
})

test_that("a wrapper can forward given, default and missing arguments", {
    forward <- function(method, alpha, size = 7) {
        getOptions(NULL, 1, method, alpha = alpha, size = size)
    }
    expect_identical(forward(), list(required = 1, size = 7))
    expect_identical(
        forward("prior", 2, 3),
        list(required = 1, method = "prior", size = 3, alpha = 2)
    )
})

test_that("missing, NULL and explicit defaults give the same result", {
    spe <- simulateTissue(200, 40, n_domains = 3, kind = NULL)
    forward <- function(method, key) {
        findDomains(spe, 3, method, key_added = key)
    }
    expected <- findDomains(spe, 3)
    expect_identical(forward(), expected)
    expect_identical(forward(NULL, NULL), expected)
    expect_identical(forward("consensus", "domain"), expected)
    expect_identical(findPatterns(spe, svg_key = "svg"), findPatterns(spe))
})
