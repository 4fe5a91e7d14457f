"""From the user's table to the rows that a fit works on.

Input is checked once, here, and a `Schema` turns it into a matrix of numbers. That `Data` may be
too large for memory, so every choice is made on a `Sample`, and judged on the rows that a `CVPlan`
leaves out. `Features` map the matrix to the numbers on which distances are measured.
"""
