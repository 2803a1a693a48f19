"""Components, objects, the scene, time, input and coroutines."""
