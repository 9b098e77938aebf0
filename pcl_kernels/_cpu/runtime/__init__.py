"""What kernels are written with: the compiler, its cache, threads, pointers and vectors."""
