"""What every layer runs on: compiled kernels, threads, Arrow buffers, progress, extras."""
