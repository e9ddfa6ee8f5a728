"""graphlab beside its peers. `python run.py benchmarks` rewrites docs/performance.md."""
