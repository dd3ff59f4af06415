"""A conversion: survey, fit, plan, write, resume."""
