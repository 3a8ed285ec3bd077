"""General solvers: least squares, quadratic programs and semidefinite programs."""
