# Python, R and the CRAN packages for `make test` and `make lint`. tools/build-environment
# adds the Python libraries of pyproject.toml and the Bioconductor packages.
name: stbridge
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip>=26.2
  # the R package
  - r-base=4.5
  - r-matrix
  - r-mclust
  - r-reticulate
  - r-rcpptoml
  # what SpatialExperiment, BiocParallel, BiocStyle and BiocCheck import
  - r-abind
  - r-bh
  - r-biocmanager
  - r-bookdown
  - r-callr
  - r-codetools
  - r-cpp11
  - r-crayon
  - r-curl
  - r-dbi
  - r-dbplyr
  - r-dplyr
  - r-filelock
  - r-futile.logger
  - r-httr
  - r-httr2
  - r-jsonlite
  - r-magick
  - r-matrixstats
  - r-rcurl
  - r-rjson
  - r-rsqlite
  - r-runit
  - r-rvest
  - r-snow
  - r-stringdist
  - r-xml
  # R tests, checks and vignettes
  - pandoc
  - r-fnn
  - r-ggplot2
  - r-lintr
  - r-rmarkdown
  - r-roxygen2
  - r-seuratobject
  - r-testthat
