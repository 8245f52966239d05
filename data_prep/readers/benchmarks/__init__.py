"""Readers of published sets with layouts of their own: RoboReward, RoboPulse and pair records."""
