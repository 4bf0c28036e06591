## R CMD check and BiocCheck would fetch the indexes of CRAN and Bioconductor.
## This writes, in the working directory, an index of what is installed and a
## profile.R that points them to it.
version <- format(packageVersion("BiocVersion")[, 1:2])
installed <- installed.packages(fields = "biocViews")
for (path in c(
    "bioc", "data/annotation", "data/experiment", "workflows", "books", "cran"
)) {
    directory <- file.path("packages", version, path, "src", "contrib")
    dir.create(directory, recursive = TRUE)
    repository <- ifelse(is.na(installed[, "biocViews"]), "cran", "bioc")
    write.dcf(
        installed[repository == path, c("Package", "Version"), drop = FALSE],
        file.path(directory, "PACKAGES")
    )
}

writeLines(c(
    sprintf('%s_version: "%s"', c("release", "devel"), c(version, "99.0")),
    "r_ver_for_bioc_ver:",
    sprintf('  "%s": "%s"', c("1.0", version, "99.0"), getRversion()[, 1:2]),
    "end:"
), "config.yaml")

mirror <- paste0("file://", getwd())
dput(bquote(options(
    repos = c(CRAN = .(file.path(mirror, "packages", version, "cran"))),
    BioC_mirror = .(mirror),
    BIOCONDUCTOR_CONFIG_FILE = .(file.path(mirror, "config.yaml")),
    BIOCONDUCTOR_USE_CONTAINER_REPOSITORY = FALSE
)), "profile.R")
