"""Making new benchmarks: the types of draft, and their review by people."""
