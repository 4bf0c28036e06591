#' @section Analyses:
#' They take a SpatialExperiment with raw counts; [simulateTissue()] makes one.
#'
#' * Domains: [findDomains()], [findDomainMarkers()], [scoreDomains()] and
#'   [seedSweep()].
#' * Cell types: [clusterCellStates()], [annotateCells()] and
#'   [deconvolveSpots()].
#' * Genes: [findSVGs()], [findPatterns()], [findInteractions()],
#'   [enrichGenes()], [scoreGeneSets()] and [ripleyCurves()].
#' * Neighborhoods: [findColocalization()] and [findGradients()].
#' * Studies: [compareConditions()], [domainComposition()] and [pseudobulk()].
#' * Plots: [plotColocalization()], [plotInteractions()], [plotGradients()] and
#'   [plotConditions()].
#' * Models: [fitStaR()], [fitSpot2vector()], [fitVISGP()] and [fitScVIVA()].
#' * Reading: [readSpatial()].
#' * Conversion: [asAnnData()] and [asSpatialExperiment()].
#'
#' These call the Python sources that ship inside this package. [spARI()],
#' [perm_test()] and [runMclust()] run natively in R.
#'
#' @section Python:
#' Loading the package does not start Python. The first analysis takes the first
#' of these:
#'
#' 1. the Python that reticulate is already running, or that you specified with
#'    `RETICULATE_PYTHON`, `RETICULATE_PYTHON_ENV` or
#'    `reticulate::use_python()`;
#' 2. the active virtual environment;
#' 3. the working directory's Poetry or Pipenv environment, or its `venv`,
#'    `virtualenv`, `.venv` or `.virtualenv`;
#' 4. the active conda environment, if it has every dependency;
#' 5. `RETICULATE_PYTHON_FALLBACK`, or the virtual environment `r-reticulate`;
#' 6. an environment that `reticulate::py_require()` downloads once and caches.
#'
#' Nothing is ever installed into an environment of yours.
#'
#' @seealso `vignette("stbridge")` first, and `vignette(package = "stbridge")`
#'   for genes, niches and spARI.
#' @keywords internal
"_PACKAGE"
