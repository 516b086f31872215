"""The default fitter: regressions that bring the whole shape near, then a learned expert for each landmark."""
