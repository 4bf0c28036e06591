## Finds a Python, on first use, and loads the sources that this package ships.
.state <- new.env(parent = emptyenv())

.getPythonPath <- function(...) {
    system.file("python", ..., package = "stbridge", mustWork = TRUE)
}

.readPyproject <- function() {
    RcppTOML::parseTOML(.getPythonPath("pyproject.toml"))$project
}

## The module `name` of the Python package. `extras` are those of
## pyproject.toml that the caller needs.
.getPythonModule <- function(name, extras = character()) {
    for (extra in setdiff(extras, .state$extras)) {
        reticulate::py_require(
            .readPyproject()[["optional-dependencies"]][[extra]]
        )
        .state$extras <- c(.state$extras, extra)
    }
    if (is.null(.state$package)) .state$package <- .loadSources()
    if (!identical(.state$pid, Sys.getpid())) {
        .importModule("core.fork")$initialize_r_process()
        .state$pid <- Sys.getpid()
    }
    .importModule(name)
}

.importModule <- function(name) {
    reticulate::import(paste0(.state$package, ".", name), convert = FALSE)
}

.loadSources <- function() {
    project <- .readPyproject()
    pythonVersion <- project[["requires-python"]]
    requirements <- c(paste0("Python", pythonVersion), project$dependencies)
    if (!reticulate::py_available()) {
        .useCondaIfSuitable(requirements)
        ## Request the minimum version, since libraries lag behind the latest.
        reticulate::py_require(
            project$dependencies, sub(">=", "", pythonVersion)
        )
    }
    loader <- reticulate::py_run_file(
        .getPythonPath("stbridge", "r_adapter", "loader.py"),
        local = TRUE
    )
    unmet <- unlist(loader$find_unmet_requirements(as.list(requirements)))
    if (length(unmet)) {
        .stopInputError(
            "The Python at ", reticulate::py_exe(), " lacks ", toString(unmet),
            ". Install them there, or restart R and choose another Python ",
            "with RETICULATE_PYTHON; with none chosen, stbridge downloads one."
        )
    }
    loader$load(.getPythonPath("stbridge"))
}

## reticulate ignores an active conda environment. A Python that the user has
## selected still takes precedence over this hint.
.useCondaIfSuitable <- function(requirements) {
    prefix <- Sys.getenv("CONDA_PREFIX")
    python <- file.path(prefix, c("bin/python", "python.exe"))
    python <- python[nzchar(prefix) & file.exists(python)]
    if (length(python) && !nzchar(Sys.getenv("RETICULATE_PYTHON"))) {
        loader <- .getPythonPath("stbridge", "r_adapter", "loader.py")
        arguments <- c("-I", shQuote(c(loader, requirements)))
        status <- system2(python[1L], arguments, stdout = FALSE, stderr = FALSE)
        if (status == 0L) {
            reticulate::use_python(python[1L], required = FALSE)
        }
    }
}
