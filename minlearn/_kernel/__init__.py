"""The two papers: penalised least squares on a kernel or a distance. Begin with `pipeline`.

A solver has ``solve(alpha, plan)``, which gives out-of-fold predictions in closed form, and a
`unit`: the size of ``alpha`` that rivals the kernel. `routes` picks one for a `RidgeProblem`, and
`tuning` its alpha.
"""
