"""Folders of GPGPU-Sim and Accel-Sim logs."""
