"""What tools/bench runs. Figures are for comparing tools within one run, and fail no test."""
