"""One more way to run a program: through the Array API, on the device that holds the data.

| file | job |
|---|---|
| `arrays.py`, `libraries.py` | a device, and what PyTorch and CuPy offer beyond the standard |
| `looping.py` | call a function on batch after batch, and look at its checks only now and then |
| `version.py`, `checks.py` | trace the function on the host, and guard what it read |
| `resident.py` | the device's copies of the tensors |
| `executable.py`, `operations.py` | run the nodes of a program |
| `fusion.py`, `kernels.py` | on CUDA, make one kernel of many elementwise nodes |
"""
