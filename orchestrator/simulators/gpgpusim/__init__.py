"""Writing GPGPU-Sim and Accel-Sim configurations so that each swept value reaches the simulator."""
