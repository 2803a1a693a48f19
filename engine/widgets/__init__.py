"""Buttons, sliders and toggles, the menus that hold them, and the inspector."""
