library(testthat)
library(stbridge)

test_check("stbridge")
