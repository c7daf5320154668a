# Answers glmnet.py, a line for each line. Arrays are files of raw doubles in the folder that it names.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)  # no early end to the path
can_fork <- requireNamespace("doMC", quietly = TRUE)
if (can_fork) doMC::registerDoMC(2)
invisible(glmnet(matrix(sin((1:200)^2), 100), rep(0:1, 50), family = "binomial"))  # loads its code

load <- function(folder, task, family, alpha, relax) {
  file <- function(name) file.path(folder, name)
  doubles <- function(name) readBin(file(name), "double", file.size(file(name)) / 8)
  folds <- doubles("folds")
  n <- length(folds)
  y <- drop(matrix(doubles("y"), n))
  if (family == "cox") y <- survival::Surv(y[, 1], y[, 2])
  if (file.exists(file("i"))) {
    p <- doubles("p")
    x <- sparseMatrix(doubles("i"), p = p, x = doubles("x"), index1 = FALSE, dims = c(n, length(p) - 1))
  } else {
    x <- doubles("x")
    dim(x) <- c(n, length(x) / n)
  }
  # glmnet's only use for a second core is to fork over folds, which does not pay on small data.
  fork <- can_fork && (if (is.matrix(x)) length(x) else length(x@x)) >= 1e5
  case <<- list(file = file, task = task, family = family, alpha = as.numeric(alpha), x = x, y = y,
                relax = as.logical(relax), lams = doubles("lams"), folds = folds, fork = fork)
  0
}

run <- function() {
  start <- Sys.time()
  result <<- if (case$task == "cv") {
    cv.glmnet(case$x, case$y, family = case$family, alpha = case$alpha, lambda = case$lams,
              standardize = FALSE, foldid = case$folds, parallel = case$fork)
  } else {
    glmnet(case$x, case$y, family = case$family, alpha = case$alpha, lambda = case$lams,
           standardize = FALSE, relax = case$relax)
  }
  as.numeric(Sys.time() - start, units = "secs")
}

save <- function() {
  path <- if (case$task == "cv") result$glmnet.fit else if (case$relax) result$relaxed else result
  beta <- if (is.list(path$beta)) do.call(rbind, path$beta) else path$beta
  writeBin(as.vector(as.matrix(beta)), case$file("coefs"))
  writeBin(if (case$family == "cox") numeric(ncol(beta)) else as.vector(path$a0), case$file("intercepts"))
  # Deviance is twice the log-loss.
  writeBin(result$cvm / (if (case$family == "gaussian") 1 else 2), case$file("held_out"))
  ncol(beta)
}

forget <- function() {
  case <<- result <<- NULL
  invisible(gc())
  0
}

requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  words <- strsplit(request, "\t")[[1]]
  reply <- tryCatch(
    suppressWarnings(do.call(words[1], as.list(words[-1]))),
    error = function(e) paste("error:", gsub("\n", " ", conditionMessage(e)))
  )
  writeLines(format(reply, digits = 10))
  flush(stdout())
}
