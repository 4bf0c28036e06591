#' Two clusterings that ARI cannot tell apart
#'
#' A synthetic tissue of 400 spots in four horizontal bands. Both clusterings
#' mislabel the same 80 spots and have the same ARI. The first gives those
#' spots to the adjoining band and the second to a distant one, so the first
#' has the higher [spARI()].
#'
#' @format A list of four:
#' \describe{
#'   \item{`true_labels`}{The band of each spot, an integer from 1 to 4.}
#'   \item{`c1_labels`}{A clustering in which two borders have moved.}
#'   \item{`c2_labels`}{A clustering in which two clusters are fragmented.}
#'   \item{`coords`}{A matrix of `x` and `y`, on a 20 by 20 grid.}
#' }
#' @source `make-spARI-example-data.R`, in
#'   `system.file("scripts", package = "stbridge")`.
#' @usage data("spARI_example_data")
#' @examples
#' data("spARI_example_data")
#' with(spARI_example_data, plot(coords, col = c2_labels, pch = 15))
"spARI_example_data"
