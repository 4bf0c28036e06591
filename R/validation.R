## Invalid input raises an error of this class, whether R or Python detects it.
.stopInputError <- function(...) {
    text <- .truncateMessage(paste0(...))
    stop(errorCondition(text, class = "stbridge_input_error"))
}

## Keeps the start, which names the cause, and the end, which has the hint.
.truncateMessage <- function(text) {
    size <- nchar(text, allowNA = TRUE)
    if (!isTRUE(size > 800L)) {
        return(text)
    }
    paste(substr(text, 1L, 300L), "...", substr(text, size - 150L, size))
}

.formatNames <- function(names) {
    if (length(names)) toString(sQuote(names, FALSE), width = 200) else "none"
}

.isNumber <- function(x) is.numeric(x) && length(x) == 1L && is.finite(x)

.isAtomicVector <- function(x) is.atomic(x) && is.null(dim(x))

.isTable <- function(x) is.data.frame(x) || methods::is(x, "DataFrame")

.checkInteger <- function(x, name, minimum) {
    if (!.isNumber(x) || x != round(x) || x < minimum ||
            x > .Machine$integer.max) {
        .stopInputError(
            name, " must be a whole number, at least ", minimum, "."
        )
    }
    as.integer(x)
}

## Returns `x` as a numeric matrix, and stops if any value is not finite.
.checkFiniteMatrix <- function(x, name) {
    x <- as.matrix(x)
    if (!is.numeric(x) || !length(x)) {
        .stopInputError(
            name, " must be a table of numbers, with a row for each spot."
        )
    }
    if (!is.finite(sum(x, 0))) {
        invalidRows <- which(rowSums(!is.finite(x)) > 0)
        spots <- rownames(x)[invalidRows] %||% invalidRows
        .stopInputError(
            name, " is missing or infinite for spots ", .formatNames(spots), "."
        )
    }
    x
}

## Call this before any other use of ggplot2.
.requireGgplot2 <- function() {
    if (!requireNamespace("ggplot2", quietly = TRUE)) {
        .stopInputError(
            "ggplot2 is needed for plots: run install.packages('ggplot2')."
        )
    }
}

## Returns `table` as a data frame, if it has `columnNames` and a row.
.checkResultTable <- function(table, columnNames, source) {
    missingNames <- setdiff(columnNames, if (.isTable(table)) names(table))
    if (length(missingNames)) {
        .stopInputError(
            "Expected the table of ", source, ", with the columns ",
            .formatNames(missingNames), "."
        )
    }
    if (!nrow(table)) .stopInputError("The table of ", source, " has no rows.")
    as.data.frame(table, optional = TRUE)
}
