source("analyses.R")
invisible(loadNamespace("SpatialExperiment"))
torch <- reticulate::import("torch")
## This starts OpenMP's threads and calls BLAS before stbridge is loaded.
invisible(torch$ones(500L, 500L)$exp()$mm(torch$ones(500L, 500L)))
worker <- parallel::mccollect(parallel::mcparallel(computeResults()))[[1L]]
saveResults(list(worker = worker, parent = computeResults()))
