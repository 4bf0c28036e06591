## Evaluates `code` with `seed`, then restores the user's RNG state. It replaces
## withr::with_seed(), because Python users may not have withr installed.
.runWithSeed <- function(seed, code) {
    globals <- globalenv()
    savedSeed <- globals$.Random.seed
    kinds <- RNGkind()
    on.exit({
        if (is.null(savedSeed)) {
            do.call(RNGkind, as.list(kinds))
            rm(".Random.seed", envir = globals)
        } else {
            globals$.Random.seed <- savedSeed
        }
    })
    set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
    code
}
