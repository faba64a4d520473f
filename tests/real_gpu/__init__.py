"""`make test-gpu`: the probe and the compute test on the machine itself, with only Python 3.9's standard library."""
