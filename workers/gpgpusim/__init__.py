"""GPGPU-Sim and Accel-Sim: finding an installation, running it and reading what it writes."""
