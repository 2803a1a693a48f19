"""Textures that come from outside: pictures, videos, cameras and arrays."""
