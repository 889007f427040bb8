"""Print the default device and its best float32 FLOP/s on a large matrix product, from JAX or NumPy."""

import timeit

import jax
import numpy as np

if __name__ == "__main__":
    on_cpu = jax.default_backend() == "cpu"
    size = 2048 if on_cpu else 8192
    on_host = np.ones((size, size), np.float32)
    on_device, product = jax.device_put(on_host), jax.jit(jax.numpy.matmul)
    seconds = timeit.repeat(lambda: product(on_device, on_device).block_until_ready(), number=1, repeat=10)
    if on_cpu:
        seconds += timeit.repeat(lambda: on_host @ on_host, number=1, repeat=10)
    print("cpu" if on_cpu else "cuda", 2 * size**3 / min(seconds))
