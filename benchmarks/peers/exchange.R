# Values passed between a benchmark and R. exchange.py describes the format.

exchange_folder <- commandArgs(trailingOnly = TRUE)[1]

read_inputs <- function() {
  folder <- file.path(exchange_folder, "in")
  values <- list()
  for (line in strsplit(readLines(file.path(folder, "index")), "\t")) {
    values[[line[1]]] <- switch(line[2], text = line[3], number = as.numeric(line[3]), array = {
      shape <- as.numeric(strsplit(line[3], " ")[[1]])
      path <- file.path(folder, paste0(line[1], ".bin"))
      numbers <- readBin(path, "double", prod(shape), endian = "little")
      if (length(shape) > 1) dim(numbers) <- shape
      numbers
    })
  }
  values
}

# A vector of length one comes back as a number; wrap it in as.array() to keep it an array.
write_outputs <- function(...) {
  folder <- file.path(exchange_folder, "out")
  dir.create(folder)
  values <- list(...)
  lines <- vapply(names(values), function(name) {
    value <- values[[name]]
    if (is.character(value)) return(paste(name, "text", value, sep = "\t"))
    if (is.null(dim(value)) && length(value) == 1) {
      return(sprintf("%s\tnumber\t%.17g", name, if (is.na(value)) NaN else as.numeric(value)))
    }
    writeBin(as.numeric(value), file.path(folder, paste0(name, ".bin")), endian = "little")
    shape <- if (is.null(dim(value))) length(value) else dim(value)
    paste(name, "array", paste(sprintf("%d", shape), collapse = " "), sep = "\t")
  }, "")
  writeLines(lines, file.path(folder, "index"))
}

# The last value of run(), and the least wall-clock time of `repeats` calls.
best_time <- function(run, repeats = 1) {
  seconds <- Inf
  for (attempt in seq_len(repeats)) {
    start <- Sys.time()
    value <- run()
    seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(value = value, seconds = seconds)
}
