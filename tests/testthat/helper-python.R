## Calls the public Python function `name`, and returns its unconverted value.
callPython <- function(name, ...) {
    .getPythonModule("api")
    reticulate::import(.state$package, convert = FALSE)[[name]](...)
}

## Compares each column of the data frame `actual` with a pandas data frame's.
expectSameTable <- function(actual, pandasTable) {
    expected <- reticulate::py_to_r(pandasTable$to_dict("list"))
    expect_gt(nrow(actual), 0L)
    expect_named(actual, names(expected))
    for (name in setdiff(names(expected), "gene_index")) {
        values <- unlist(expected[[name]])
        if (!is.numeric(actual[[name]])) values <- as.character(values)
        expect_equal(as.vector(actual[[name]]), values, info = name)
    }
}
