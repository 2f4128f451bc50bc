"""`shiftlab book`: many configs into one folder, with a verdict on each and one report.

Nothing is imported here, so that a worker can limit its threads before NumPy loads.
"""
