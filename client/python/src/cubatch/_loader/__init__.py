"""The loader, which turns image files into batches for training.

`loader` runs an epoch on the caller's thread. `order` says which files each batch has, `batch`
fills one on other threads through `jobs`, `pool` keeps their buffers, and `arrays` hands them over.
"""
