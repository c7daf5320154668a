# Answers glmnet.py, a line for each line. Arrays are files of raw doubles in the working folder.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
task <- arguments[1]
family <- arguments[2]
alpha <- as.numeric(arguments[3])

doubles <- function(name) readBin(name, "double", file.size(name) / 8)
y <- doubles("y")
lams <- doubles("lams")
folds <- doubles("folds")
x <- if (file.exists("i")) {
  p <- doubles("p")
  sparseMatrix(doubles("i"), p = p, x = doubles("x"), index1 = FALSE, dims = c(length(y), length(p) - 1))
} else {
  matrix(doubles("x"), length(y))
}

glmnet.control(fdev = 0, devmax = 1)  # no early end to the path
# glmnet's only use for a second core is to fork over folds, which does not pay on small data.
large <- (if (is.matrix(x)) length(x) else length(x@x)) >= 1e5
fork <- task == "cv" && large && requireNamespace("doMC", quietly = TRUE)
if (fork) doMC::registerDoMC(2)
invisible(glmnet(matrix(sin((1:200)^2), 100), rep(0:1, 50), family = family))  # loads its code

run <- function() {
  start <- Sys.time()
  result <<- if (task == "cv") {
    cv.glmnet(x, y, family = family, alpha = alpha, lambda = lams, standardize = FALSE,
              foldid = folds, parallel = fork)
  } else {
    glmnet(x, y, family = family, alpha = alpha, lambda = lams, standardize = FALSE)
  }
  as.numeric(Sys.time() - start, units = "secs")
}

save <- function() {
  path <- if (task == "cv") result$glmnet.fit else result
  beta <- if (is.list(path$beta)) do.call(rbind, path$beta) else path$beta
  writeBin(as.vector(as.matrix(beta)), "coefs")
  writeBin(as.vector(path$a0), "intercepts")
  writeBin(result$cvm / (if (family == "gaussian") 1 else 2), "held_out")  # deviance is twice log-loss
  ncol(beta)
}

requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  reply <- tryCatch(
    suppressWarnings(switch(request, ready = 0, run = run(), save = save())),
    error = function(e) paste("error:", gsub("\n", " ", conditionMessage(e)))
  )
  writeLines(format(reply, digits = 10))
  flush(stdout())
}
