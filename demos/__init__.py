"""Short programs on the public API. Each module named here has a `setup(app)`."""

DEMOS = {"style": "A live 3-D scene, repainted by a neural network within a budget."}
