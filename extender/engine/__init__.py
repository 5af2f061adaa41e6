"""Policy, the filter and score pipeline, and preemption."""
