## Sourced by the other scripts, each of which runs in a new R process.
computeResults <- function(...) {
    spe <- stbridge::simulateTissue(300, 40, n_domains = 3, kind = "cells")
    options <- list(n_hidden = 32, n_latent = 6, n_epochs = 3)
    star <- c(list(method = "star"), options)
    models <- list(
        do.call(stbridge::fitStaR, c(list(spe), options)),
        do.call(stbridge::fitSpot2vector, c(list(spe), options)),
        stbridge::fitVISGP(spe, rownames(spe)[1:2], n_steps = 3),
        S4Vectors::metadata(stbridge::runScVIVA(spe, n_epochs = 2))$scviva$model
    )
    list(
        embeddings = lapply(models, stbridge::embedSpots, spe),
        star = do.call(stbridge::findDomains, c(list(spe), 3, star))$domain,
        sweep = stbridge::seedSweep(spe, star, 1, "annotation")$runs,
        domains = lapply(c("consensus", "bayesian", "leiden"), function(name) {
            stbridge::findDomains(spe, 3, cluster = name)$domain
        }),
        genes = as.data.frame(
            SummarizedExperiment::rowData(stbridge::findSVGs(spe))
        )
    )
}

saveResults <- function(results) saveRDS(results, commandArgs(TRUE))
