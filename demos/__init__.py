"""Short programs on the public API. Each module named here has a `setup(app)`."""

DEMOS = {
    "style": "A 3-D scene, a picture, a video or a camera, repainted by a neural network within a budget.",
    "digits": "Draw a digit with the mouse, and watch it being read.",
    "detect": "Labelled boxes over a moving scene, in a window of any shape.",
    "lens": "A hat on every head and a blurred background, for a camera, a video or a picture.",
    "swarm": "Thousands of fish, steered by a model whose state never leaves the GPU.",
    "hockey": "A game of air hockey against a neural network, with sound and a menu.",
    "talk": "Type to a robot whose words come from a language model, token by token.",
}
