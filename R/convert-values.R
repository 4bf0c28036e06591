## Reduces R's classes to the basic types that r_runtime/ reads and writes.

.asBasicValue <- function(x) {
    if (methods::is(x, "Rle")) x <- S4Vectors::decode(x)
    if (inherits(x, "AsIs")) oldClass(x) <- setdiff(oldClass(x), "AsIs")
    if (is.null(x)) {
        NULL
    } else if (.isTable(x)) {
        .asBasicTable(x)
    } else if (is.factor(x)) {
        if (anyNA(levels(x))) factor(x, levels(x), exclude = NA) else x
    } else if (inherits(x, c("Date", "POSIXt", "numeric_version"))) {
        structure(as.character(x), original_class = class(x)[1L])
    } else if (is.list(x) || methods::is(x, "SimpleList")) {
        .asBasicList(x)
    } else if (.isS4Matrix(x)) {
        .asBasicMatrix(x)
    } else if (.isBasicVector(x)) {
        if (is.null(names(x)) || is.array(x)) unclass(x) else .asBasicList(x)
    } else {
        .flagUnsupported(x)
    }
}

.isS4Matrix <- function(x) {
    classes <- c("Matrix", "DelayedMatrix", "SparseMatrix")
    any(vapply(classes, methods::is, NA, object = x))
}

.isBasicVector <- function(x) {
    typeof(x) %in% c("logical", "integer", "double", "character") &&
        (!is.object(x) || is.table(x))
}

.flagUnsupported <- function(x) {
    structure(class(x)[1L], class = "stbridge_unsupported")
}

## Entries without a name are named by their position.
.asBasicList <- function(x, convert = .asBasicValue) {
    if (is.list(x) && is.object(x)) {
        return(.flagUnsupported(x))
    }
    x <- as.list(x)
    keys <- if (is.null(names(x))) character(length(x)) else names(x)
    isUnnamed <- is.na(keys) | !nzchar(keys)
    keys[isUnnamed] <- which(isUnnamed)
    stats::setNames(lapply(x, convert), make.unique(keys))
}

.asBasicTable <- function(x) {
    hasRowNames <- !is.data.frame(x) || .row_names_info(x) > 0L
    index <- if (hasRowNames) as.character(rownames(x)) else character()
    index[is.na(index)] <- ""
    columns <- .asBasicList(c(as.list(x)), function(column) {
        if (is.atomic(column)) names(column) <- NULL
        if (length(dim(column)) == 1L) column <- as.vector(column)
        isNested <- length(dim(column)) || methods::is(column, "List")
        if (isNested) .flagUnsupported(column) else .asBasicValue(column)
    })
    structure(
        list(columns = columns, index = index, n = nrow(x)),
        class = "stbridge_table"
    )
}

.asBasicMatrix <- function(x) {
    isSparse <- methods::is(x, "sparseMatrix") ||
        methods::is(x, "SparseMatrix") ||
        (methods::is(x, "DelayedMatrix") && DelayedArray::is_sparse(x))
    if (!isSparse) {
        return(as.matrix(x))
    }
    x <- .asGeneralSparse(x)
    isLogical <- methods::is(x, "lMatrix") && !anyNA(x)
    if (isLogical) x else methods::as(x, "dMatrix")
}

.asGeneralSparse <- function(x) {
    methods::as(methods::as(x, "CsparseMatrix"), "generalMatrix")
}

## Decodes a value from r_runtime/value_encoding.py.
.decodeComponent <- function(x) {
    values <- x[["values"]]
    decoded <- switch(x[["kind"]],
        null = NULL,
        list = stats::setNames(
            unname(lapply(values, .decodeComponent)),
            if (length(values)) x[["names"]]
        ),
        table = .createDataFrame(.decodeComponent(values)),
        sparse = if (x$is_logical) methods::as(values, "lMatrix") else values,
        logical = as.logical(values),
        integer = values,
        double = replace(values, is.na(values), NA_real_),
        character = replace(as.character(values), x[["missing"]], NA),
        factor = .createFactor(x)
    )
    if (!is.null(x[["dim"]])) dim(decoded) <- x[["dim"]]
    decoded
}

.createFactor <- function(x) {
    structure(
        x[["values"]],
        levels = make.unique(as.character(x[["levels"]])),
        class = c(if (x[["ordered"]]) "ordered", "factor"),
        category_type = x[["category_type"]]
    )
}

## A data.frame cannot have repeated or missing row names; a DataFrame can.
.createDataFrame <- function(components, s4 = FALSE) {
    index <- components$index
    index[is.na(index)] <- ""
    if (!length(index)) index <- NULL
    if (s4 || anyDuplicated(index)) {
        table <- S4Vectors::make_zero_col_DFrame(components$n)
        if (length(components$columns)) {
            table <- S4Vectors::DataFrame(
                components$columns, check.names = FALSE
            )
        }
    } else {
        table <- list2DF(components$columns, components$n)
    }
    rownames(table) <- index
    table
}
