test_that("a Dask cluster gives the same genes, domains and sweeps", {
    tissue <- simulateTissue(600, 40, n_domains = 3)
    skip_if_not(reticulate::py_module_available("distributed"))
    distributed <- reticulate::import("distributed")
    cluster <- distributed$LocalCluster(
        n_workers = 1L, threads_per_worker = 2L, host = "127.0.0.1",
        dashboard_address = NULL, local_directory = tempdir(),
        scheduler_kwargs = list(
            dashboard = FALSE, dashboard_address = "127.0.0.1:0"
        )
    )
    on.exit(cluster$close())
    client <- distributed$Client(cluster, set_as_default = FALSE)
    on.exit(client$close(), add = TRUE, after = FALSE)
    address <- cluster$scheduler_address

    expect_identical(findSVGs(tissue, scheduler = address), findSVGs(tissue))
    expect_identical(
        findDomains(tissue, 3, scheduler = client), findDomains(tissue, 3)
    )
    expect_identical(
        seedSweep(tissue, "prior", 2, n_domains = 3, scheduler = address),
        seedSweep(tissue, "prior", 2, n_domains = 3)
    )
    expect_identical(
        deconvolveSpots(tissue, tissue, scheduler = client),
        deconvolveSpots(tissue, tissue)
    )
    loaded <- "'stbridge_in_r.analyses.sweeps' in __import__('sys').modules"
    evaluate <- reticulate::py_eval("eval", convert = FALSE)
    expect_true(client$run(evaluate, loaded)[[1L]])
    expect_error(findSVGs(tissue, scheduler = 1), "Dask Client or an address")
})
