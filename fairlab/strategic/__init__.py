"""Linear regression for customers who misreport their inputs to move their quote."""
