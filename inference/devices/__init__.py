"""What a device offers: memory, programs, timers and readback."""
