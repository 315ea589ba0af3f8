"""Many runs at once: the paper's studies, the benchmark's ladder, and the launcher that they share."""
