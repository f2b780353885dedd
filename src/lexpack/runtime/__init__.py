"""What every layer runs on: compiled kernels, threads, Arrow buffers, the interner and progress."""
