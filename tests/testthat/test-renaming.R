spe <- findDomains(simulateTissue(300, 60, n_domains = 3), 3)
mapping <- c("1" = "tumor", "2" = "stroma", "3" = "tumor")

test_that("renameDomains merges labels, and a rerun does not replace them", {
    S4Vectors::metadata(spe)$domain_colors <- c("#000001", "#000002", "#000003")
    renamed <- renameDomains(spe, mapping)
    expect_identical(
        renamed$domain, factor(unname(mapping[spe$domain]), unique(mapping))
    )
    expect_identical(renameDomains(spe, factor(mapping)), renamed)
    metadata <- S4Vectors::metadata(renamed)
    expect_equal(metadata$domain$n_domains, 2)
    expect_match(metadata$domain$description, "1 to tumor; 2 to stroma")
    expect_identical(metadata$domain_colors, c("#0072b2", "#e69f00"))
    expect_setequal(findDomainMarkers(renamed)$group, c("tumor", "stroma"))
    expect_error(findDomains(renamed, 3), "edited")
    renamed$domain <- NULL
    expect_identical(findDomains(renamed, 3)$domain, spe$domain)
    swapped <- renameDomains(spe, c("1" = 2, "2" = 1))
    expect_identical(swapped$domain == "2", spe$domain == "1")
    expect_named(
        S4Vectors::metadata(renameDomains(spe, mapping[0], "annotation")),
        names(metadata)
    )
})

test_that("an invalid mapping raises an input error", {
    invalidMappings <- list(
        "not a group" = c("4" = "a"), "must be named" = c("a", "b"),
        "each once" = c("1" = "a", "1" = "b"), "NA" = c("1" = NA)
    )
    for (message in names(invalidMappings)) {
        expect_error(
            renameDomains(spe, invalidMappings[[message]]), message,
            class = "stbridge_input_error"
        )
    }
})
