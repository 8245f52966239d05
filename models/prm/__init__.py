"""The PRM: progress and success from the heads of a backbone."""
