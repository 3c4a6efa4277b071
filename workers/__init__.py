"""What runs on a server: process supervision, simulator adapters and log readers."""
