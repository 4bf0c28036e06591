source("analyses.R")
countThreads <- function(...) {
    stbridge::simulateTissue(100, 10)
    reticulate::import("threading")$active_count()
}

parent <- computeResults()
parent_thread_count <- countThreads()
reticulate::py_run_string("
import threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
")
saveResults(list(
    parent = parent,
    bplapply = BiocParallel::bplapply(
        1:2, computeResults,
        BPPARAM = BiocParallel::MulticoreParam(2)
    ),
    parent_thread_count = parent_thread_count,
    thread_counts = parallel::mclapply(1:2, countThreads, mc.cores = 2)
))
