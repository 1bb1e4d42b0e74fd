# The wrong edges of huge's methods and criteria, on Winsorised normal scores.
source("exchange.R")
suppressMessages(library(huge))

given <- read_inputs()
set.seed(1)
scores <- huge.npn(given$x, npn.func = "truncation", verbose = FALSE)
wrong <- list()
for (method in c("mb", "glasso")) {
  path <- huge(scores, method = method, nlambda = 20, verbose = FALSE)
  for (criterion in strsplit(given[[method]], " ")[[1]]) {
    found <- as.matrix(huge.select(path, criterion = criterion, verbose = FALSE)$refit)
    differs <- ((found + t(found)) != 0) != (given$edges != 0)
    wrong[[paste(method, criterion)]] <- sum(differs[upper.tri(differs)])
  }
}
do.call(write_outputs, wrong)
