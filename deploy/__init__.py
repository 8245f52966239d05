"""A judge in a robot's loop: served over HTTP, watching a rollout, or shaping a reward."""
