## reticulate drops dimnames, which Python needs to align `options$denoised`.
.encodeDenoised <- function(options) {
    values <- options[["denoised"]]
    if (is.null(values)) {
        return(options)
    }
    if (!is.matrix(values) || !is.numeric(values)) {
        .stopInputError(
            "denoised must be the numeric matrix that denoise() gives, not ",
            class(values)[1L], "."
        )
    }
    options$denoised <- .getPythonModule("core.denoised")$from_r(
        .asDouble(values), .encodeText(rownames(values)),
        .encodeText(colnames(values))
    )
    options
}
