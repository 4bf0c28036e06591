## Without this, the first use of a graphics device would write Rplots.pdf.
withr::local_options(
    device = function(...) grDevices::pdf(NULL), .local_envir = teardown_env()
)
