"""Gradient descent on a strongly convex quadratic. The bound is tight, so the search should find a ratio of 1.

fl-bound --bound=examples/gradient_descent_bound.py:Contraction --worst_case=60
"""


class Contraction:
    def left(self, last_distance_sq):
        return last_distance_sq

    def conditions(self, learning_rate, L, mu, gamma_sq):
        return {"eta <= 2/(L + mu)": (learning_rate, 2 / (L + mu)), "exact gradients": gamma_sq == 0}

    def terms(self, learning_rate, mu, rounds, local_steps, distance_sq):
        """All devices share one curvature, so the mean of their local steps is gradient descent on F."""
        return {"start": (1 - learning_rate * mu) ** (2 * rounds * local_steps) * distance_sq}
