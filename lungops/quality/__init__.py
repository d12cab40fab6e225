"""Great Expectations suites and shift measures. Only `engine` imports Great Expectations."""
