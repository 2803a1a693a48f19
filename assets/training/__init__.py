"""Seeded scripts that make the shipped models. They need the `training` extra, and nothing else imports them."""
