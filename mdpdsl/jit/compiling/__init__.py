"""From a kernel's Python to object code, by Numba. A kernel in the cache needs none of it."""
