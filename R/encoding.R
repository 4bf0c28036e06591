## Encodes values for Python as numbers, names and integer codes, because
## reticulate corrupts missing values. Python decodes them in the module
## `serialization` of r_adapter/.

.asDouble <- function(x) {
    if (is.integer(x) || is.logical(x)) storage.mode(x) <- "double"
    x
}

## With a dim, reticulate makes a NumPy array rather than a list.
.as1dArray <- function(x) {
    dim(x) <- length(x)
    x
}

## The slots of a dgCMatrix of genes by spots are those of CSR spots by genes.
.encodeMatrix <- function(x) {
    if (is.data.frame(x)) x <- as.matrix(x)
    if (is.matrix(x)) {
        return(list(dense = if (anyNA(x)) .asDouble(x) else x))
    }
    if (!methods::is(x, "dgCMatrix")) {
        x <- methods::as(.asGeneralSparse(x), "dMatrix")
    }
    slots <- c(data = "x", indices = "i", indptr = "p")
    c(
        lapply(slots, function(slot) .as1dArray(methods::slot(x, slot))),
        list(shape = rev(dim(x)))
    )
}

.encodeTable <- function(table) {
    .checkEncoding(table)
    columns <- lapply(as.list(table), function(column) {
        if (methods::is(column, "Rle")) S4Vectors::decode(column) else column
    })
    columns <- Filter(.isAtomicVector, columns)
    list(
        n = nrow(table), index = .encodeText(rownames(table)),
        names = as.list(names(columns)),
        columns = unname(lapply(columns, .encodeColumn))
    )
}

.encodeText <- function(text) {
    if (anyNA(text)) text[is.na(text)] <- ""
    if (length(text) == 1L) list(text) else text
}

.encodeColumn <- function(column) {
    if (is.numeric(column) && !is.object(column)) {
        if (anyNA(column)) column <- as.numeric(column)
        return(list(values = .as1dArray(unname(column))))
    }
    sortLevels <- !is.factor(column)
    if (sortLevels) {
        text <- as.character(column)
        levels <- unique(text[!is.na(text)])
        codes <- match(text, levels, nomatch = 0L)
    } else {
        levels <- levels(column)[!is.na(levels(column))]
        codes <- match(levels(column), levels)[column]
        codes[is.na(codes)] <- 0L
    }
    list(
        codes = .as1dArray(codes - 1L), levels = .encodeText(levels),
        sort = sortLevels
    )
}

.decodeValue <- function(x) {
    if (!is.list(x)) {
        if (length(dim(x)) == 1L) x <- as.vector(x)
        if (is.double(x) && anyNA(x)) x[is.na(x)] <- NA_real_
        return(x)
    }
    x <- lapply(x, .decodeValue)
    switch(c(x[[".type"]], "list")[1L],
        list = x,
        text = as.character(x$values),
        factor = factor(x$codes, seq_along(x$levels), x$levels),
        table = .decodeTable(x),
        matrix = `colnames<-`(x$values, x$columns),
        sparse = methods::new(
            methods::getClass("dgCMatrix", where = asNamespace("Matrix")),
            i = x$indices, p = x$indptr, x = x$data, Dim = rev(x$shape)
        )
    )
}

.decodeTable <- function(x) {
    table <- list2DF(x$columns)
    rownames(table) <- x$index
    if ("gene_index" %in% names(table)) { # R's row indices are 1-based
        table$gene_index <- as.integer(table$gene_index) + 1L
    }
    if (length(x$attrs)) attr(table, "stbridge") <- x$attrs
    table
}
